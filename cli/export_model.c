/* Implements `gyre export`, which writes a model's network as C, and a header with the texts that
   its numbers stand for; or else one file of ONNX.

   Each task's `exported_usage` tells the user what its inputs and outputs are. A forecaster's rows
   must be evenly spaced once the closed times are left out, as in training. A language model gives
   a probability for number 0, the unknown character, although `gyre generate` never draws it. */
#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "base/message.h"
#include "commands.h"
#include "export_onnx.h"
#include "model/folder.h"
#include "onnx_file.h"

/* The library's exported files begin like this too. A file that does not is the user's, and is
   never overwritten. */
static const char mark[] = "/* Exported by Gyre";

static bool may_write(const char *path) {
    char start[sizeof mark] = "";
    FILE *file = fopen(path, "r");
    if (!file) return errno == ENOENT || fail("%s: cannot be read: %s", path, strerror(errno));
    bool ours = fgets(start, sizeof start, file) && strcmp(start, mark) == 0;
    (void)fclose(file);
    return ours || fail("%s: exists, and is not an export", path);
}

/* Appends the text as a C string literal. Question marks are escaped, since they could make a
   trigraph. */
static void append_literal(buffer *out, const char *text) {
    append_format(out, "    \"");
    for (const unsigned char *c = (const unsigned char *)text; *c; c++)
        append_format(out, *c >= ' ' && *c < 0x7F && !strchr("\"\\?", *c) ? "%c" : "\\%03o", *c);
    append_format(out, "\",\n");
}

static char *in_capitals(const char *text) {
    char *copy = format("%s", text);
    for (char *c = copy; *c; c++) *c = (char)toupper((unsigned char)*c);
    return copy;
}

/* `first`, unless it is NULL, comes before the entries. */
static void append_table(buffer *out, const char *name, const char *about, const char *first,
                         const names *entries) {
    if (!entries->count) return;
    append_format(out,
                  "\n/* %s */\n#define %s_SIZE %" PRId64 "\nstatic const char *const %s[] = {\n",
                  about, in_capitals(name), entries->count + (first != NULL), name);
    if (first) append_literal(out, first);
    for (int64_t i = 0; i < entries->count; i++) append_literal(out, entries->at[i]);
    append_format(out, "};\n");
}

static const char *tables_of(const model *m, const char *name) {
    const char *capitals = in_capitals(name);
    buffer out = {0};
    append_format(&out, "%s: what the numbers of %s.h stand for. Texts are in UTF-8.\n\n%s */\n",
                  mark, name, m->task->exported_usage);
    append_format(&out, "#ifndef %s_TABLES_H\n#define %s_TABLES_H\n\n", capitals, capitals);
    append_format(&out, "#define %s_WINDOW %" PRId64 "\n", capitals, m->options.window);
    if (m->columns.count)
        append_format(&out, "#define %s_HORIZON %" PRId64 "\n", capitals, m->options.horizon);
    append_table(&out, format("%s_vocabulary", name), "Number 0 is for all that is not here.", "",
                 &m->vocabulary);
    append_table(&out, format("%s_classes", name), "In the order of the outputs.", NULL,
                 &m->classes);
    append_table(&out, format("%s_columns", name), "The target, and then the other inputs.", NULL,
                 &m->columns);
    append_format(&out, "\n#endif");
    return out.at;
}

static gy_status export_network(model *m, const char *path) {
    gy_program *program = NULL;
    gy_status status = model_program(m, m->task->exported, &program);
    if (status == GY_OK) status = gy_program_export(program, path);
    gy_program_free(program);
    return status;
}

bool command_export(model *m, const char *const *words) {
    const char *path = m->options.out;
    if (!path)
        return misuse("`gyre export` needs --out NAME for NAME.c and NAME.h, or --out NAME.onnx");
    if (is_onnx_file(words[0])) return export_onnx_file(m, words[0]);
    if (m->options.like || m->options.maximum_trips)
        return misuse("%s: --like and --maximum-trips apply only to an ONNX file", words[0]);
    if (names_onnx(path)) return open_model(m, words[0]) && export_onnx(m, path);
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    const char *folder = slash ? format("%.*s", (int)(slash - path), path) : ".";
    const char *tables = format("%s_tables.h", name);
    if (!open_model(m, words[0]) || !may_write(format("%s_tables.h", path)) ||
        !succeeded(m, export_network(m, path)) || !folder_write(folder, tables, tables_of(m, name)))
        return false;
    note("wrote %s.c, %s.h and %s_tables.h", path, path, path);
    return true;
}
