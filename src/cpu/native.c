/* The cache of built programs. An entry is KEY.c, whose first line tells the compiler and its
   flags, and KEY.so. KEY is a hash of the former, and an entry counts only if that text is the
   same.

   Each file is made under a name of its own and then renamed, the source last. So processes that
   build the same program at once do no harm, and nobody sees half a file. */
#include "cpu/native.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "emit/emit.h"
#include "io/file.h"

typedef struct cache_entry {
    arena *arena;
    compiler compiler;
    source code;
    const char *stem, *source_path, *library_path;
} cache_entry;

/* What is loaded from it runs as the user, so nobody else may be able to write there. */
static const char *private_folder(arena *a) {
    const char *cache = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    if (!cache || *cache != '/') cache = home && *home == '/' ? spell(a, "%s/.cache", home) : NULL;
    if (!cache)
        error_set(a->error, GY_IO_ERROR,
                  "there is no folder for the cache: set HOME or XDG_CACHE_HOME");
    if (!cache || !output_folder(cache, a->error)) return NULL;
    const char *folder = spell(a, "%s/gyre", cache);
    struct stat link, about; /* a link of someone else's could be turned elsewhere at any time */
    if ((mkdir(folder, 0700) != 0 && errno != EEXIST) || lstat(folder, &link) != 0 ||
        stat(folder, &about) != 0)
        file_fail(a->error, folder, "make this folder");
    else if (!S_ISDIR(about.st_mode) || about.st_uid != geteuid() || link.st_uid != geteuid() ||
             about.st_mode & 077)
        error_set(a->error, GY_IO_ERROR,
                  "%s: must be a folder of your own that others have no access to", folder);
    return a->error->status == GY_OK ? folder : NULL;
}

/* A library that was cut short could crash the loader, so the source ends with its checksum. */
static const char *seal_of(arena *a, const char *library_path) {
    error ignored = {0};
    file_view library;
    if (!file_open(a->allocator, library_path, &library, &ignored)) {
        if (ignored.status == GY_OUT_OF_MEMORY) *a->error = ignored;
        return "";
    }
    const char *seal =
        spell(a, "/* %016" PRIx64 " */\n", hash_bytes(0, library.bytes, (size_t)library.size));
    file_close(a->allocator, &library);
    return seal;
}

static bool is_cached(const cache_entry *entry) {
    error ignored = {0};
    file_view old;
    if (!file_open(entry->arena->allocator, entry->source_path, &old, &ignored)) {
        if (ignored.status == GY_OUT_OF_MEMORY) *entry->arena->error = ignored;
        return false;
    }
    const char *seal = seal_of(entry->arena, entry->library_path);
    size_t length = (size_t)entry->code.length;
    bool same = *seal && (size_t)old.size == length + strlen(seal) &&
                memcmp(old.bytes, entry->code.text, length) == 0 &&
                memcmp(old.bytes + length, seal, strlen(seal)) == 0;
    file_close(entry->arena->allocator, &old);
    return same;
}

static void quote_log(const cache_entry *entry, const char *path) {
    error ignored = {0}, *e = entry->arena->error;
    file_view log;
    if (e->status != GY_IO_ERROR || !file_open(entry->arena->allocator, path, &log, &ignored))
        return;
    if (log.size) error_append(e, ":\n%.*s", (int)size_min(log.size, 700), (const char *)log.bytes);
    file_close(entry->arena->allocator, &log);
}

static void build(const cache_entry *entry) {
    arena *a = entry->arena;
    error *e = a->error;
    path_buffer draft, log_path;
    int file = output_create(entry->stem, ".c", &draft, e);
    if (file < 0) return;
    const char *library = spell(a, "%s.so", draft.text);
    int log = output_create(entry->stem, ".log", &log_path, e);
    bool built = e->status == GY_OK &&
                 output_append(file, draft.text, entry->code.text, (size_t)entry->code.length, e);
    if (built && !compiler_run(&entry->compiler, draft.text, library, log, e))
        quote_log(entry, log_path.text);

    const char *seal = e->status == GY_OK ? seal_of(a, library) : "";
    if (!*seal) error_set(e, GY_IO_ERROR, "%s made no library", entry->compiler.words[0]);
    if (*seal && output_append(file, draft.text, seal, strlen(seal), e) &&
        (rename(library, entry->library_path) != 0 || rename(draft.text, entry->source_path) != 0))
        file_fail(e, entry->stem, "replace");
    (void)close(file);
    if (log >= 0) (void)close(log);
    if (log >= 0) (void)unlink(log_path.text);
    if (e->status == GY_OK) return;
    (void)unlink(library);
    (void)unlink(draft.text);
}

static bool find_entry(cache_entry *entry, const plan *p, cpu_isa isa) {
    arena *a = entry->arena;
    const char *folder = compiler_find(&entry->compiler, isa, a) ? private_folder(a) : NULL;
    if (!folder) return false;
    say(&entry->code, "/* %s */", entry->compiler.identity);
    paste(&entry->code, emit_native(a, p, isa).text);
    entry->stem = spell(a, "%s/%016" PRIx64, folder,
                        hash_bytes(0, entry->code.text, (size_t)entry->code.length));
    entry->source_path = spell(a, "%s.c", entry->stem);
    entry->library_path = spell(a, "%s.so", entry->stem);
    return a->error->status == GY_OK;
}

bool native_load(native_code *code, plan *p, cpu_isa isa, error *e) {
    arena scratch = {.allocator = p->arena.allocator, .error = e};
    cache_entry entry = {.arena = &scratch, .code = {&scratch}};
    if (find_entry(&entry, p, isa) && !is_cached(&entry) && e->status == GY_OK) build(&entry);
    if (e->status == GY_OK) {
        code->library = dlopen(entry.library_path, RTLD_NOW | RTLD_LOCAL);
        code->module = code->library ? dlsym(code->library, "gyre_module") : NULL;
        if (!code->module) error_set(e, GY_IO_ERROR, "%s", dlerror());
    }
    arena_free(&scratch);
    if (!code->module) error_prepend(e, "native mode");
    for (const native_kernel *k = code->module ? code->module->kernels : NULL; k && k->run; k++)
        ((map_work *)p->code.at[k->at].work)->fused = k->run;
    return code->module != NULL;
}

void native_unload(native_code *code) {
    if (code->library) (void)dlclose(code->library);
    *code = (native_code){0};
}
