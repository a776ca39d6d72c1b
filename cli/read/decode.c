/* Reads a file through zlib, decides its encoding, and converts it with iconv. The encoding comes
   from the user, or else from a byte-order mark or the content. */
#include "read/decode.h"

#include <errno.h>
#include <fcntl.h>
#include <iconv.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "base/message.h"
#include "base/unicode.h"

enum { LARGEST = LARGEST_FILE_MIB << 20, CHUNK = 1 << 16 };

static bool too_large(const char *path) {
    return fail("%s: holds more than %d MiB, which is the limit; use a part of it", path,
                LARGEST_FILE_MIB);
}

static bool unpack(const char *path, gzFile file, buffer *bytes) {
    int size, problem;
    do {
        RESERVE(*bytes, CHUNK + 1);
        size = gzread(file, bytes->at + bytes->count, CHUNK);
        bytes->count += most(size, 0);
        if (bytes->count > LARGEST) return too_large(path);
    } while (size > 0);
    (void)gzerror(file, &problem);
    if (problem == Z_ERRNO) return fail("%s: %s", path, strerror(errno));
    append(bytes, "", 0);
    return problem == Z_OK || fail("%s: the gzip data is damaged or cut short", path);
}

bool source_read_bytes(const char *path, buffer *bytes) {
    *bytes = (buffer){0};
    struct stat about;
    if (stat(path, &about) == 0 && about.st_size > LARGEST) return too_large(path);
    int descriptor = strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(path, O_RDONLY);
    if (descriptor < 0) return fail("%s: %s", path, strerror(errno));
    gzFile file = gzdopen(descriptor, "rb");
    if (!file) out_of_memory();
    bool whole = unpack(path, file, bytes);
    (void)gzclose(file);
    return whole;
}

static int64_t line_at(const char *text, const char *place) {
    int64_t line = 1;
    for (; text < place; text++) line += *text == '\n' || (*text == '\r' && text[1] != '\n');
    return line;
}

typedef struct signature {
    const char *start;
    size_t size;
    const char *meaning;
} signature;

static const char *recognise(const buffer *bytes, const signature *known, int64_t count) {
    for (const signature *s = known; s < known + count; s++)
        if ((size_t)bytes->count >= s->size && memcmp(bytes->at, s->start, s->size) == 0)
            return s->meaning;
    return NULL;
}

static const signature other_formats[] = {
    {"PK\3\4", 4, "a workbook, a document or a zip archive"},
    {"\xd0\xcf\x11\xe0", 4, "an Excel or Word file"},
    {"PAR1\x15", 5, "a Parquet file"},
    {"%PDF-", 5, "a PDF file"},
};

static const signature byte_order_marks[] = {
    {"\xef\xbb\xbf", 3, "UTF-8"}, {"\xff\xfe\0\0", 4, "UTF-32LE"}, {"\0\0\xfe\xff", 4, "UTF-32BE"},
    {"\xff\xfe", 2, "UTF-16LE"},  {"\xfe\xff", 2, "UTF-16BE"},
};

static const char *encoding_of(const char *path, const buffer *bytes, const char *likely) {
    const char *b = bytes->at,
               *marked = recognise(bytes, byte_order_marks, COUNT(byte_order_marks));
    if (marked) return marked;
    if (bytes->count >= 4 && !b[0] != !b[1] && !b[0] == !b[2] && !b[1] == !b[3])
        return b[0] ? "UTF-16LE" : "UTF-16BE";

    /* Latin-1 hardly ever looks like UTF-8, so a file with much of that is damaged UTF-8. */
    int64_t good = 0, bad = 0;
    const char *first_bad = NULL;
    for (const char *at = b; *at;) {
        int32_t c = next_character(&at);
        good += c >= 0x80;
        if (c < 0 && bad++ == 0) first_bad = at - 1;
    }
    /* ISO-2022 passes for ASCII, but for its escapes. */
    bool has_nul = strlen(b) < (size_t)bytes->count;
    if (likely && (bad || has_nul || (!good && strchr(b, '\033')))) {
        note("%s: is read as %s, like the training data; --encoding names another", path, likely);
        return likely;
    }
    if (bad <= 4 * good || has_nul) return "UTF-8";
    warn("%s, line %" PRId64
         ": is not UTF-8, so the file is read as Latin-1 (Windows-1252); --encoding names another",
         path, line_at(b, first_bad));
    return "WINDOWS-1252";
}

static bool convert(const char *path, const buffer *bytes, const char *encoding, buffer *text) {
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1)
        return misuse("--encoding: %s is unknown; `iconv -l` lists the names", quoted(encoding));
    char *from = bytes->at, chunk[CHUNK];
    size_t left = (size_t)bytes->count;
    bool valid;
    do {
        char *to = chunk;
        size_t room = sizeof chunk;
        valid = iconv(converter, &from, &left, &to, &room) != (size_t)-1 || errno == E2BIG;
        append(text, chunk, to - chunk);
    } while (valid && left > 0);
    (void)iconv_close(converter);

    /* iconv lets numbers beyond Unicode through. */
    const char *end = text->at;
    for (const char *at = end; next_character(&at) > 0;) end = at;
    if (valid && end == text->at + text->count) return true;
    if (*end || end == text->at + text->count)
        return fail("%s, line %" PRId64
                    ": is not valid %s; mend it, or name the file's encoding with --encoding",
                    path, line_at(text->at, end), encoding);
    return fail("%s, line %" PRId64 ": holds a NUL byte, which text does not", path,
                line_at(text->at, end));
}

bool source_read(const char *path, const char *encoding, const char *likely, buffer *text) {
    buffer bytes;
    if (!source_read_bytes(path, &bytes)) return false;
    const char *other = recognise(&bytes, other_formats, COUNT(other_formats));
    if (other) return fail("%s: is %s; save its content as CSV or plain text", path, other);
    buffer raw = {0};
    if (!convert(path, &bytes, encoding ? encoding : encoding_of(path, &bytes, likely), &raw))
        return false;
    release(bytes.at);

    *text = (buffer){0};
    RESERVE(*text, raw.count + 1);
    for (const char *line = raw.at + (strncmp(raw.at, "\xef\xbb\xbf", 3) == 0 ? 3 : 0); *line;) {
        size_t size = strcspn(line, "\r\n");
        append_composed(text, line, (int64_t)size);
        line += size;
        if (!*line) break;
        append(text, "\n", 1);
        line += line[0] == '\r' && line[1] == '\n' ? 2 : 1;
    }
    release(raw.at);
    return text->count > 0 || fail("%s: is empty", path);
}
