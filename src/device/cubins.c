#include "device/cubins.h"

#include <stdio.h>
#include <string.h>

#include "device/cubin_cache.h"

static void show_log(const device *d, nvrtc_program program, arena *a) {
    size_t size = 0;
    d->calls.nvrtcGetProgramLogSize(program, &size);
    char *log = arena_new(a, size + 1, 1);
    if (log) d->calls.nvrtcGetProgramLog(program, log);
    error_set(a->error, GY_IO_ERROR, "compile: NVRTC failed for sm_%d: %s", d->architecture,
              log ? log : "");
}

static cubin run_nvrtc(const device *d, const char *text, const char *const *options, int count,
                       arena *a) {
    const cuda_calls *c = &d->calls;
    nvrtc_program program;
    if (c->nvrtcCreateProgram(&program, text, "gyre.cu", 0, NULL, NULL)) {
        error_set(a->error, GY_IO_ERROR, "compile: NVRTC failed to start");
        return (cubin){0};
    }
    size_t size = 0;
    char *bytes = NULL;
    if (c->nvrtcCompileProgram(program, count, options) || c->nvrtcGetCUBINSize(program, &size) ||
        !(bytes = arena_new(a, size, 1)) || c->nvrtcGetCUBIN(program, bytes))
        show_log(d, program, a);
    c->nvrtcDestroyProgram(&program);
    return (cubin){bytes, size};
}

/* Multiply-adds are those that the plan has chosen, and no others. */
cubin cubin_compile(const device *d, const char *text, bool keeps_denormals, arena *a) {
    char architecture[32], setting[128];
    (void)snprintf(architecture, sizeof architecture, "-arch=sm_%d", d->architecture);
    const char *options[] = {architecture,      keeps_denormals ? "-ftz=false" : "-ftz=true",
                             "-fmad=false",     "-std=c++20",
                             "-default-device", "-w"};
    int major = 0, minor = 0;
    bool has_version = !d->calls.nvrtcVersion(&major, &minor);
    (void)snprintf(setting, sizeof setting, "NVRTC %d.%d %s %s", major, minor, options[0],
                   options[1]);
    cubin made = has_version ? cubin_cache_find(setting, text, a) : (cubin){0};
    if (made.bytes || a->error->status != GY_OK) return made;
    made = run_nvrtc(d, text, options, (int)(sizeof options / sizeof *options), a);
    if (has_version && a->error->status == GY_OK) cubin_cache_keep(setting, text, made);
    return made;
}
