/* Finds the parts of a workbook through its relationships, since programs name them differently,
   and chooses a sheet by reading the top of each. If several sheets have the wanted columns as
   headings, --sheet must choose, by name or by number. A workbook may have 1,000 sheets. */
#include "read/workbook.h"

#include <string.h>

#include "base/message.h"
#include "base/string_set.h"
#include "base/unicode.h"
#include "read/worksheet.h"

enum { MOST_SHEETS = 1000, LONGEST_PART_NAME = 255 };

/* ---- Relationships */

typedef struct relationship {
    const char *type; /* the last word of its address */
    const char *part;
} relationship;

typedef struct relationships {
    const archive *archive;
    const char *folder; /* of the part that has them, with its slash */
    names ids;
    LIST(relationship) all;
} relationships;

static const char *after_folder(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static char *resolve(const char *folder, const char *target) {
    size_t size = *target == '/' ? 0 : strlen(folder);
    for (;; target += strcspn(target, "/") + 1) {
        if (strncmp(target, "../", 3) == 0)
            for (size -= size > 0; size > 0 && folder[size - 1] != '/';) size--;
        else if (*target != '/' && strncmp(target, "./", 2) != 0)
            return format("%.*s%s", (int)size, folder, target);
    }
}

static xml_step start_relationship(void *user, const xml_element *e) {
    relationships *r = user;
    if (r->all.count == MOST_PARTS) {
        (void)archive_is_damaged(r->archive, "it names more parts than it may have");
        return XML_FAILED;
    }
    if (strcmp(e->name, "Relationship") == 0 &&
        names_add(&r->ids, xml_attribute(e, "Id")) == r->all.count)
        PUSH(r->all, (relationship){format("%s", after_folder(xml_attribute(e, "Type"))),
                                    resolve(r->folder, xml_attribute(e, "Target"))});
    return XML_GO_ON;
}

static bool read_relationships(archive *a, const char *part, relationships *r) {
    const char *name = after_folder(part);
    *r = (relationships){a, format("%.*s", (int)(name - part), part)};
    return archive_read(a, format("%s_rels/%s.rels", r->folder, name), true, start_relationship,
                        NULL, r);
}

static const char *part_of_type(const relationships *r, const char *type) {
    for (int64_t i = 0; i < r->all.count; i++)
        if (strcmp(r->all.at[i].type, type) == 0) return r->all.at[i].part;
    return NULL;
}

/* ---- The list of sheets */

typedef struct tab {
    const char *name, *part;
    bool is_hidden;
} tab;

typedef struct contents {
    book book;
    relationships parts;
    LIST(tab) tabs;
} contents;

static xml_step start_content(void *user, const xml_element *e) {
    contents *c = user;
    if (strcmp(e->name, "workbookPr") == 0) c->book.counts_from_1904 |= xml_flag(e, "date1904");
    if (strcmp(e->name, "calcPr") == 0) c->book.awaits_calculation = xml_flag(e, "fullCalcOnLoad");
    if (strcmp(e->name, "sheet") != 0 || strcmp(e->parent, "sheets") != 0) return XML_GO_ON;
    int32_t number = names_find(&c->parts.ids, xml_attribute(e, "id"));
    if (number < 0 || strcmp(c->parts.all.at[number].type, "worksheet") != 0) return XML_GO_ON;
    if (c->tabs.count == MOST_SHEETS) {
        (void)fail("%s: has more than %d sheets, which is the limit", c->book.archive.path,
                   MOST_SHEETS);
        return XML_FAILED;
    }
    const char *state = xml_attribute(e, "state");
    PUSH(c->tabs, (tab){format("%s", xml_attribute(e, "name")), c->parts.all.at[number].part,
                        *state && strcmp(state, "visible") != 0});
    return XML_GO_ON;
}

static bool is_package(const archive *a) {
    static const char *const forms[][3] = {
        {"META-INF/manifest.xml", "an OpenDocument file, such as .ods", "save it as .xlsx or CSV"},
        {"xl/workbook.bin", "a binary workbook (.xlsb)", "save it as .xlsx or CSV"},
        {"Index/Document.iwa", "a file of Apple's Numbers", "export it as .xlsx or CSV"},
        {"word/document.xml", "a Word document", "copy its table into a spreadsheet"},
        {"ppt/presentation.xml", "a presentation", "copy its table into a spreadsheet"},
    };
    for (int i = 0; i < COUNT(forms); i++)
        if (archive_has(a, forms[i][0]))
            return fail("%s: is %s; %s", a->path, forms[i][1], forms[i][2]);
    return archive_has(a, "_rels/.rels") ||
           fail("%s: is a zip archive, and no workbook; unpack it first", a->path);
}

static bool read_contents(contents *c) {
    archive *a = &c->book.archive;
    relationships root;
    if (!is_package(a) || !read_relationships(a, "", &root)) return false;
    const char *part = part_of_type(&root, "officeDocument");
    if (!part || strlen(part) > LONGEST_PART_NAME)
        return archive_is_damaged(a, "it names no main part");
    if (!read_relationships(a, part, &c->parts) ||
        !archive_read(a, part, true, start_content, NULL, c))
        return false;
    if (c->tabs.count == 0) return fail("%s: has no sheet with cells", a->path);
    const char *strings = part_of_type(&c->parts, "sharedStrings"),
               *styles = part_of_type(&c->parts, "styles");
    /* Some programs name the strings though they write none. */
    return (!strings || !archive_has(a, strings) || book_read_strings(&c->book, strings)) &&
           (!styles || book_read_styles(&c->book, styles));
}

/* ---- Choosing one */

/* Lists those that are `chosen`, or all if that is NULL. */
static char *list_tabs(const contents *c, const bool *chosen) {
    enum { LISTED = 20 };
    buffer list = {0};
    append(&list, "", 0);
    for (int64_t i = 0, count = 0; i < c->tabs.count && count <= LISTED; i++) {
        if (chosen && !chosen[i]) continue;
        if (count++ == LISTED)
            append_format(&list, " and more");
        else
            append_format(&list, "%s%s%s", list.count ? ", " : "", quoted(c->tabs.at[i].name),
                          c->tabs.at[i].is_hidden ? " (hidden)" : "");
    }
    return list.at;
}

static int64_t tab_called(const contents *c, const char *name) {
    for (int exact = 1; exact >= 0; exact--)
        for (int64_t i = 0; i < c->tabs.count; i++)
            if (exact ? strcmp(c->tabs.at[i].name, name) == 0 : same_name(c->tabs.at[i].name, name))
                return i;
    return column_number(name) <= c->tabs.count ? column_number(name) - 1 : -1;
}

static bool has_cell(const table *t, const char *text) {
    for (int64_t row = 0; row < t->rows; row++)
        for (int64_t i = 0; i < t->spans.at[row].filled; i++)
            if (strcmp(table_cell(t, row, i), text) == 0) return true;
    return false;
}

/* A sheet that describes the columns has their names too, but below a header of its own. */
static bool is_inside_table(const table *t, int64_t row) {
    const row_span *s = t->spans.at + row;
    return row > 0 && !s->blanks_above && s->filled > 1 && s[-1].filled >= s->filled;
}

/* 0 for a sheet that cannot be the one, and otherwise more for each wanted name that it has. */
static bool weigh_tab(contents *c, const table *empty, const tab *sheet,
                      const wanted_columns *wanted, int64_t *merit) {
    table top = grid_new(format("%s, sheet %s", empty->path, quoted(sheet->name)), &empty->dialect);
    int64_t unpacked = c->book.archive.unpacked;
    if (!worksheet_read(&c->book, sheet->part, TOP_ROWS, &top)) return false;
    /* Shared strings make a small sheet large, and that must count across all the sheets. */
    c->book.archive.unpacked =
        most(c->book.archive.unpacked, unpacked + top.text.count + top.cells.count);
    heading_match match = header_match(&top, wanted);
    *merit = top.rows > 0;
    if (match.merits[HAS_WANTED])
        *merit += 2 * match.merits[HAS_WANTED] - is_inside_table(&top, match.row);
    for (int64_t i = 0; *merit == 1 && i < wanted->count; i++)
        if (column_number(wanted->at[i]) > grid_widest(&top))
            *merit = has_cell(&top, wanted->at[i]) ? 2 : 0;
    grid_release(&top);
    return true;
}

static bool choose_by_content(contents *c, const table *t, const wanted_columns *wanted,
                              int64_t *chosen) {
    int64_t *merits = allocate(c->tabs.count, sizeof *merits), best = 0, count = 0;
    for (int64_t i = 0; i < c->tabs.count; i++) {
        if (!c->tabs.at[i].is_hidden && !weigh_tab(c, t, &c->tabs.at[i], wanted, &merits[i]))
            return false;
        best = most(best, merits[i]);
    }
    bool *is_best = allocate(c->tabs.count, sizeof *is_best);
    for (int64_t i = 0; best && i < c->tabs.count; i++)
        if ((is_best[i] = merits[i] == best)) *chosen = i, count++;
    int64_t trained = t->dialect.trained.sheet ? tab_called(c, t->dialect.trained.sheet) : -1;
    if (trained >= 0 && (is_best[trained] || (best <= 1 && c->tabs.at[trained].is_hidden)))
        *chosen = trained, count = 1;
    if (count == 1) return true;
    if (best == 0 || (best == 1 && wants_names(wanted)))
        return misuse("%s: no sheet that is shown has %s; the sheets are %s, and --sheet names one",
                      t->path,
                      wanted->count ? format("the column %s", quoted(wanted->at[0])) : "a table",
                      list_tabs(c, NULL));
    return misuse("%s: the table may be on any of the sheets %s; name one with --sheet", t->path,
                  list_tabs(c, is_best));
}

static bool read_chosen(contents *c, table *t, const wanted_columns *wanted, header *h) {
    const char *name = t->dialect.named.sheet;
    int64_t chosen = name ? tab_called(c, name) : 0;
    if (chosen < 0)
        return misuse("%s: there is no sheet %s\nThe sheets are %s", t->path, quoted(name),
                      list_tabs(c, NULL));
    bool has_choice = !name && c->tabs.count > 1;
    if (has_choice && !choose_by_content(c, t, wanted, &chosen)) return false;
    const tab *sheet = &c->tabs.at[chosen];
    if (has_choice)
        note("%s: the sheet %s is read; --sheet names another of %s", t->path, quoted(sheet->name),
             list_tabs(c, NULL));
    if (c->tabs.count > 1) t->path = format("%s, sheet %s", t->path, quoted(sheet->name));
    return worksheet_read(&c->book, sheet->part, 0, t) && header_take(t, wanted, h) &&
           grid_name_columns(t, most(h->named, grid_widest(t)), h->names, h->named);
}

bool workbook_read(table *t, const buffer *bytes, const wanted_columns *wanted, header *h) {
    contents c = {0};
    bool read = archive_open(t->path, bytes, &c.book.archive) && read_contents(&c) &&
                read_chosen(&c, t, wanted, h);
    archive_close(&c.book.archive);
    release(c.book.string_text.at);
    release(c.book.strings.at);
    return read;
}
