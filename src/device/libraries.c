/* The libraries are never closed, since the driver leaves threads of its own behind. */
#include "device/libraries.h"

#include <dlfcn.h>
#include <string.h>

static bool find(void *library, const char *owner, const char *name, void *pointer, error *e) {
    void *symbol = dlsym(library, name);
    memcpy(pointer, &symbol, sizeof symbol);
    return symbol || error_set(e, GY_IO_ERROR, "%s lacks %s; it is too old", owner, name);
}

/* A driver loads only the code of an NVRTC that is no newer in its major version. */
static void *open_compiler(const cuda_calls *calls, error *e) {
    int version = 0;
    bool is_recent = calls->cuDriverGetVersion(&version) == 0 && version >= 13000;
    void *compiler = is_recent ? dlopen("libnvrtc.so.13", RTLD_NOW) : NULL;
    if (!compiler) compiler = dlopen("libnvrtc.so.12", RTLD_NOW);
    if (!compiler)
        error_set(e, GY_IO_ERROR, "a GPU with this driver needs NVRTC 12%s: %s",
                  is_recent ? " or 13, which is in the CUDA toolkit and in the Python package's "
                              "extra gyre-ml[cuda]"
                            : ", which is in version 12 of the CUDA toolkit",
                  dlerror());
    return compiler;
}

bool cuda_calls_load(cuda_calls *out, error *e) {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    if (!driver) return error_set(e, GY_IO_ERROR, "a GPU needs NVIDIA's driver: %s", dlerror());
#define FROM_DRIVER(name, suffix, parameters)                                                      \
    find(driver, "the driver", #name #suffix, &out->name, e);
    EACH_DRIVER_CALL(FROM_DRIVER)
    void *compiler = e->status == GY_OK ? open_compiler(out, e) : NULL;
    if (!compiler) return false;
#define FROM_NVRTC(name, suffix, parameters) find(compiler, "NVRTC", #name, &out->name, e);
    EACH_NVRTC_CALL(FROM_NVRTC)
    return e->status == GY_OK;
}
