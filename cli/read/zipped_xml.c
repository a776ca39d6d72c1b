/* Unpacks with libzip and parses with expat, a chunk at a time. A workbook needs no entities, no
   deep nesting and no long tags, so each is refused, and time and memory follow the unpacked size.
 */
#include "read/zipped_xml.h"

#include <expat.h>
#include <string.h>

#include "base/message.h"
#include "read/decode.h"

enum { LARGEST = LARGEST_FILE_MIB << 20, CHUNK = 1 << 16 };
enum { DEEPEST = 64, LONGEST_NAME = 32, LONGEST_TAG = 1 << 20 };

bool archive_is_damaged(const archive *a, const char *cause) {
    return fail("%s: is a workbook or a zip archive that is damaged or cut short: %s", a->path,
                cause);
}

bool archive_open(const char *path, const buffer *bytes, archive *a) {
    *a = (archive){path};
    zip_error_t error;
    zip_error_init(&error);
    zip_source_t *source = zip_source_buffer_create(bytes->at, (size_t)bytes->count, 0, &error);
    if (!source) out_of_memory();
    a->zip = zip_open_from_source(source, ZIP_RDONLY, &error);
    if (!a->zip) {
        zip_source_free(source);
        archive_is_damaged(a, zip_error_strerror(&error));
    }
    zip_error_fini(&error);
    return a->zip && (zip_get_num_entries(a->zip, 0) <= MOST_PARTS ||
                      fail("%s: is a zip archive of more than %d files, which is the limit", path,
                           MOST_PARTS));
}

void archive_close(archive *a) {
    if (a->zip) zip_discard(a->zip);
}

static zip_int64_t locate(const archive *a, const char *part) {
    zip_int64_t index = zip_name_locate(a->zip, part, 0);
    return index >= 0 ? index : zip_name_locate(a->zip, part, ZIP_FL_NOCASE);
}

bool archive_has(const archive *a, const char *part) { return locate(a, part) >= 0; }

/* ---- Elements */

static const char *without_prefix(const char *name) {
    const char *colon = strchr(name, ':');
    return colon ? colon + 1 : name;
}

const char *xml_attribute(const xml_element *e, const char *name) {
    for (const char **at = e->attributes; *at; at += 2)
        if (strcmp(without_prefix(*at), name) == 0 && strncmp(*at, "xmlns", 5) != 0) return at[1];
    return "";
}

bool xml_flag(const xml_element *e, const char *name) {
    const char *value = xml_attribute(e, name);
    return strcmp(value, "1") == 0 || strcmp(value, "true") == 0;
}

typedef struct stream {
    XML_Parser parser;
    xml_handler start, end;
    void *user;
    xml_step step;
    const char *refusal;
    char open[DEEPEST + 1][LONGEST_NAME]; /* the names of the elements that enclose this place */
    int depth;
    buffer text;
    int64_t since_tag; /* bytes, in whole chunks */
} stream;

static void stop(stream *s, xml_step step, const char *refusal) {
    s->step = step;
    s->refusal = refusal;
    (void)XML_StopParser(s->parser, XML_FALSE);
}

static void call(stream *s, xml_handler handler, const char **attributes) {
    xml_element e = {s->open[s->depth], s->open[s->depth - 1], attributes, s->text.at};
    xml_step step = handler ? handler(s->user, &e) : XML_GO_ON;
    if (step != XML_GO_ON) stop(s, step, NULL);
    s->text.at[s->text.count = s->since_tag = 0] = '\0';
}

/* expat may still call a handler after it was told to stop. */
static void on_start(void *user, const char *name, const char **attributes) {
    stream *s = user;
    if (s->step != XML_GO_ON) return;
    if (s->depth == DEEPEST) {
        stop(s, XML_FAILED, "its XML is nested too deeply");
        return;
    }
    name = without_prefix(name);
    size_t size = strnlen(name, LONGEST_NAME - 1);
    memcpy(s->open[++s->depth], name, size);
    s->open[s->depth][size] = '\0';
    call(s, s->start, attributes);
}

static void on_end(void *user, const char *name) {
    (void)name;
    stream *s = user;
    if (s->step != XML_GO_ON) return;
    call(s, s->end, (const char *[]){NULL});
    s->depth--;
}

static void on_text(void *user, const char *text, int size) {
    append(&((stream *)user)->text, text, size);
}

static void on_doctype(void *user, const char *name, const char *system, const char *public,
                       int has_subset) {
    (void)name, (void)system, (void)public, (void)has_subset;
    stop(user, XML_FAILED, "its XML declares a document type, which could expand without limit");
}

/* ---- Parts */

static bool too_large(const archive *a) {
    return fail(
        "%s: unpacks to more than %d MiB, which is the limit; save the sheet as CSV, or use "
        "a part of it",
        a->path, LARGEST_FILE_MIB);
}

static bool pump(archive *a, const char *part, zip_file_t *file, stream *s) {
    for (zip_int64_t size = 1; size > 0;) {
        void *chunk = XML_GetBuffer(s->parser, CHUNK);
        if (!chunk) out_of_memory();
        if ((size = zip_fread(file, chunk, CHUNK)) < 0)
            return archive_is_damaged(a, format("%s: %s", part, zip_file_strerror(file)));
        if ((a->unpacked += size) > LARGEST) return too_large(a);
        if ((s->since_tag += size) > LONGEST_TAG)
            return archive_is_damaged(a, format("%s has a tag or a text of over 1 MiB", part));
        if (XML_ParseBuffer(s->parser, (int)size, size == 0) == XML_STATUS_OK) continue;
        if (s->step != XML_GO_ON && !s->refusal) return s->step == XML_ENOUGH;
        return archive_is_damaged(
            a, format("%s: %s", part,
                      s->refusal ? s->refusal : XML_ErrorString(XML_GetErrorCode(s->parser))));
    }
    return true;
}

bool archive_read(archive *a, const char *part, bool whole, xml_handler start, xml_handler end,
                  void *user) {
    zip_int64_t index = locate(a, part);
    zip_stat_t about;
    if (index < 0 || zip_stat_index(a->zip, (zip_uint64_t)index, 0, &about) != 0)
        return archive_is_damaged(a, format("it lacks %s", part));
    if (whole && about.size > (zip_uint64_t)(LARGEST - a->unpacked)) return too_large(a);
    zip_file_t *file = zip_fopen_index(a->zip, (zip_uint64_t)index, 0);
    if (!file) return archive_is_damaged(a, format("%s: %s", part, zip_strerror(a->zip)));

    stream s = {XML_ParserCreate(NULL), start, end, user};
    if (!s.parser) out_of_memory();
    append(&s.text, "", 0);
    XML_SetUserData(s.parser, &s);
    XML_SetElementHandler(s.parser, on_start, on_end);
    XML_SetCharacterDataHandler(s.parser, on_text);
    XML_SetStartDoctypeDeclHandler(s.parser, on_doctype);
    bool read = pump(a, part, file, &s);
    XML_ParserFree(s.parser);
    (void)zip_fclose(file);
    release(s.text.at);
    return read;
}
