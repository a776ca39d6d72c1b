/* Exporting a program: it is planned again, for one thread and no tuned kernels, and written. */
#include <string.h>
#include <sys/stat.h>

#include "backend/c/files.h"
#include "io/file.h"
#include "io/output.h"
#include "passes/passes.h"
#include "program/program.h"

/* An earlier export may be replaced, but not the user's own file of that name. */
static bool may_write(arena *a, const char *path) {
    struct stat about;
    file_view old;
    if (lstat(path, &about) != 0) return true;
    if (!file_open(a->allocator, path, &old, a->error)) return false;
    size_t length = strlen(EXPORT_MARK);
    bool ours = (size_t)old.size >= length && memcmp(old.bytes, EXPORT_MARK, length) == 0;
    file_close(a->allocator, &old);
    return ours || error_set(a->error, GY_IO_ERROR, "%s: exists, and is not an export", path);
}

static void write_files(arena *a, const plan *p, const char *path, uint64_t seed) {
    const char *slash = strrchr(path, '/');
    const char *header = spell(a, "%s.h", path), *code = spell(a, "%s.c", path);
    exported files = write_files_of(a, p, slash ? slash + 1 : path, seed);
    if (a->error->status == GY_OK && may_write(a, header) && may_write(a, code) &&
        output_replace(code, files.code.text, (size_t)files.code.length, a->error))
        output_replace(header, files.header.text, (size_t)files.header.length, a->error);
}

gy_status gy_program_export(const gy_program *program, const char *path) {
    if (!program) return GY_INVALID;
    if (!path) return context_fail(program->context, GY_INVALID, "export: the path is NULL");
    error e = {0};
    plan p = {.arena = {.allocator = &program->context->allocator, .error = &e}};
    plan_options options = {export_target(), .fuse = true, .reuse = true};
    unsigned passes =
        program->passes & ~(PASS_RAGGED | PASS_CONTRACT | PASS_SPLIT | PASS_PACK | PASS_VMAP);
    ir_graph *g = assumptions_hold(&program->assumptions, &e)
                      ? passes_fit(program->graph, passes, export_target().machine, &e)
                      : NULL;
    if (g && plan_build(&p, g, options)) write_files(&p.arena, &p, path, program->context->seed);
    ir_graph_free(g);
    arena_free(&p.arena);
    if (e.status != GY_OK) error_prepend(&e, "export");
    return context_report(program->context, &e);
}
