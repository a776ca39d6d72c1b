/* The libraries are never closed, since the driver leaves threads of its own behind. */
#include "device/libraries.h"

#include <dlfcn.h>
#include <string.h>

static bool find(void *library, const char *owner, const char *name, void *pointer, error *e) {
    void *symbol = dlsym(library, name);
    memcpy(pointer, &symbol, sizeof symbol);
    return symbol || error_set(e, GY_IO_ERROR, "%s lacks %s; it is too old", owner, name);
}

bool cuda_calls_load(cuda_calls *out, error *e) {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    if (!driver) return error_set(e, GY_IO_ERROR, "a GPU needs NVIDIA's driver: %s", dlerror());
    void *compiler = dlopen("libnvrtc.so.13", RTLD_NOW);
    if (!compiler) compiler = dlopen("libnvrtc.so.12", RTLD_NOW);
    if (!compiler) {
        error_set(e, GY_IO_ERROR,
                  "a GPU needs NVRTC 12 or 13, which is in the CUDA toolkit and in the Python "
                  "package's extra gyre-ml[cuda]: %s",
                  dlerror());
        (void)dlclose(driver);
        return false;
    }
#define FROM_DRIVER(name, suffix, parameters)                                                      \
    find(driver, "the driver", #name #suffix, &out->name, e);
#define FROM_NVRTC(name, suffix, parameters) find(compiler, "NVRTC", #name, &out->name, e);
    EACH_DRIVER_CALL(FROM_DRIVER)
    EACH_NVRTC_CALL(FROM_NVRTC)
    return e->status == GY_OK;
}
