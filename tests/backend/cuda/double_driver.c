/* The calls of the driver and of NVRTC. A kernel runs only while the host asks after it, a slice at
   a time, so the host's work on the rings falls between any two of its barriers. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "device/cuda_calls.h"
#include "double.h"

enum {
    INVALID = 1,
    NO_CONTEXT = 201,
    BAD_IMAGE = 200,
    TOO_LARGE = 720,
    UNKNOWN = 999,
    BAD_TEXT = 6
};
enum { PAGE = 4096, PLAIN_SHARED_BYTES = 8192 };

#pragma GCC visibility push(default)
extern double_controls cuda_double;
#define DECLARE(name, suffix, parameters) unsigned name##suffix parameters;
EACH_DRIVER_CALL(DECLARE)
EACH_NVRTC_CALL(DECLARE)
#pragma GCC visibility pop

double_controls cuda_double;

/* ---- Every call takes one lock, and counts */

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local int contexts_pushed;

static void unlock(const bool *unused) {
    (void)unused;
    pthread_mutex_unlock(&lock);
}

#define LOCKED                                                                                     \
    __attribute__((cleanup(unlock), unused)) const bool is_locked = !pthread_mutex_lock(&lock)
#define MAY_FAIL(status)                                                                           \
    LOCKED;                                                                                        \
    if (++cuda_double.calls == cuda_double.failing_call) return status
#define IN_CONTEXT(status)                                                                         \
    MAY_FAIL(status);                                                                              \
    if (!contexts_pushed) return NO_CONTEXT

static grid_shape device_shape(void) {
    const char *given = getenv("GYRE_DOUBLE_SHAPE");
    char *rest = (char *)(given ? given : "6 64 24576");
    int blocks = (int)strtol(rest, &rest, 10), threads = (int)strtol(rest, &rest, 10);
    return (grid_shape){blocks, threads, (size_t)strtol(rest, &rest, 10)};
}

/* ---- Memory */

typedef enum memory_kind { ON_DEVICE, PINNED } memory_kind;

typedef struct allocation {
    struct allocation *next;
    memory_kind kind;
    char *pages, *data;
    size_t size;
} allocation;

static allocation *allocations;

/* The kernel that is under way, if `stream` is not NULL. */
static struct {
    cuda_stream stream;
    char argument[32768];
} running;

static void protect(bool is_open) {
    for (const allocation *a = allocations; a; a = a->next)
        if (a->kind == ON_DEVICE)
            mprotect(a->pages, a->size, is_open ? PROT_READ | PROT_WRITE : PROT_NONE);
}

/* Opening the memory takes time for each page, so much memory gets longer slices. */
static bool advance(void) {
    int64_t turns = 32;
    for (const allocation *a = allocations; a; a = a->next)
        if (a->kind == ON_DEVICE) turns += (int64_t)a->size / PAGE / 16;
    if (!running.stream) return true;
    protect(true);
    if (fibres_advance(turns)) running.stream = NULL;
    protect(false);
    return !running.stream;
}

static void wait_for_kernel(void) {
    cuda_double.waits += running.stream != NULL;
    while (!advance()) continue;
}

static bool has_room(memory_kind kind, size_t bytes) {
    for (const allocation *a = allocations; a; a = a->next) bytes += a->kind == kind ? a->size : 0;
    return bytes <= (cuda_double.most_bytes ? (size_t)cuda_double.most_bytes : (size_t)2 << 30);
}

static unsigned allocate(memory_kind kind, size_t bytes, char **out) {
    wait_for_kernel();
    if (!bytes) return INVALID;
    size_t size = (bytes + PAGE - 1) / PAGE * PAGE;
    char *pages = !has_room(kind, bytes) ? MAP_FAILED
                                         : mmap(NULL, size + PAGE, PROT_READ | PROT_WRITE,
                                                MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    allocation *a = pages == MAP_FAILED ? NULL : malloc(sizeof *a);
    if (!a) return DRIVER_OUT_OF_MEMORY;
    memset(pages, 0xFF, size);
    mprotect(kind == ON_DEVICE ? pages : pages + size, kind == ON_DEVICE ? size + PAGE : PAGE,
             PROT_NONE);
    *a = (allocation){allocations, kind, pages, pages + size - (bytes + 63) / 64 * 64, size};
    allocations = a;
    cuda_double.live++;
    *out = a->data;
    return 0;
}

static unsigned release(const char *data, bool is_pinned) {
    LOCKED;
    wait_for_kernel();
    for (allocation **link = &allocations; *link; link = &(*link)->next) {
        allocation *a = *link;
        if (a->data != data || (a->kind == PINNED) != is_pinned) continue;
        *link = a->next;
        munmap(a->pages, a->size + PAGE);
        free(a);
        cuda_double.live--;
        return 0;
    }
    abort();
}

static char *pointer_of(cuda_address address) {
    return (char *)(uintptr_t)address;
} /* NOLINT(performance-no-int-to-ptr) */

unsigned cuMemAlloc_v2(cuda_address *address, size_t bytes) {
    IN_CONTEXT(DRIVER_OUT_OF_MEMORY);
    char *data = NULL;
    unsigned status = allocate(ON_DEVICE, bytes, &data);
    *address = (uintptr_t)data;
    return status;
}

unsigned cuMemHostAlloc(void **memory, size_t bytes, unsigned flags) {
    IN_CONTEXT(DRIVER_OUT_OF_MEMORY);
    return flags == PINNED_AND_MAPPED ? allocate(PINNED, bytes, (char **)memory) : INVALID;
}

unsigned cuMemFree_v2(cuda_address address) { return release(pointer_of(address), false); }
unsigned cuMemFreeHost(void *memory) { return release(memory, true); }

/* Fills with the value if `from` is NULL. */
static unsigned copy(void *to, const void *from, int value, size_t bytes) {
    IN_CONTEXT(UNKNOWN);
    wait_for_kernel();
    protect(true);
    if (from) memcpy(to, from, bytes);
    if (!from) memset(to, value, bytes);
    protect(false);
    return 0;
}

unsigned cuMemcpyHtoDAsync_v2(cuda_address to, const void *from, size_t bytes, cuda_stream s) {
    (void)s;
    return copy(pointer_of(to), from, 0, bytes);
}

unsigned cuMemcpyDtoHAsync_v2(void *to, cuda_address from, size_t bytes, cuda_stream s) {
    (void)s;
    return copy(to, pointer_of(from), 0, bytes);
}

unsigned cuMemsetD8Async(cuda_address to, unsigned char value, size_t bytes, cuda_stream s) {
    (void)s;
    return copy(pointer_of(to), NULL, value, bytes);
}

/* ---- The device and its context */

static size_t stack_limit = 1024;

unsigned cuInit(unsigned flags) {
    MAY_FAIL(UNKNOWN);
    return flags ? INVALID : 0;
}

unsigned cuDriverGetVersion(int *version) {
    *version = cuda_double.version ? cuda_double.version : 13000;
    return 0;
}

unsigned cuGetErrorString(unsigned status, const char **text) {
    *text = status == DRIVER_OUT_OF_MEMORY ? "out of memory" : "an error of the double";
    return 0;
}

unsigned cuDeviceGetCount(int *count) {
    MAY_FAIL(UNKNOWN);
    *count = 2;
    return 0;
}

unsigned cuDeviceGet(int *device, int ordinal) {
    MAY_FAIL(UNKNOWN);
    *device = ordinal;
    return 0;
}

unsigned cuDeviceGetAttribute(int *value, unsigned attribute, int device) {
    (void)device;
    MAY_FAIL(UNKNOWN);
    switch (attribute) {
    case ATTRIBUTE_THREADS: *value = device_shape().threads; break;
    case ATTRIBUTE_PROCESSORS: *value = device_shape().blocks; break;
    case ATTRIBUTE_SHARED_BYTES: *value = (int)device_shape().shared_bytes; break;
    case ATTRIBUTE_MAJOR: *value = 9; break;
    default: *value = attribute == ATTRIBUTE_COOPERATES;
    }
    return 0;
}

unsigned cuDevicePrimaryCtxRetain(cuda_context *context, int device) {
    (void)device;
    MAY_FAIL(UNKNOWN);
    *context = (cuda_context)&stack_limit;
    cuda_double.live++;
    return 0;
}

unsigned cuDevicePrimaryCtxRelease_v2(int device) {
    (void)device;
    LOCKED;
    cuda_double.live--;
    return 0;
}

unsigned cuCtxPushCurrent_v2(cuda_context context) {
    return context ? (contexts_pushed++, 0) : INVALID;
}

unsigned cuCtxPopCurrent_v2(cuda_context *context) {
    *context = NULL;
    if (contexts_pushed-- == 0) abort();
    return 0;
}

unsigned cuCtxGetLimit(size_t *value, unsigned limit) {
    IN_CONTEXT(UNKNOWN);
    *value = stack_limit;
    return limit == LIMIT_STACK_BYTES ? 0 : INVALID;
}

unsigned cuCtxSetLimit(unsigned limit, size_t value) {
    IN_CONTEXT(DRIVER_OUT_OF_MEMORY);
    stack_limit = value;
    return limit == LIMIT_STACK_BYTES ? 0 : INVALID;
}

/* ---- Streams and kernels */

struct CUfunc_st {
    void (*run)(const void *);
    size_t argument_bytes, shared_bytes;
};

struct CUmod_st {
    void *library;
    struct CUfunc_st kernel;
};

/* The image that NVRTC gives here is a shared library, after its length. */
typedef struct library_image {
    size_t size;
    char bytes[];
} library_image;

unsigned cuStreamCreate(cuda_stream *s, unsigned flags) {
    (void)flags;
    IN_CONTEXT(UNKNOWN);
    cuda_double.live++;
    return (*s = malloc(1)) ? 0 : DRIVER_OUT_OF_MEMORY;
}

unsigned cuStreamDestroy_v2(cuda_stream s) {
    LOCKED;
    if (running.stream == s) abort();
    cuda_double.live--;
    free(s);
    return 0;
}

unsigned cuStreamQuery(cuda_stream s) {
    IN_CONTEXT(UNKNOWN);
    return running.stream != s || advance() ? 0 : DRIVER_NOT_READY;
}

unsigned cuStreamSynchronize(cuda_stream s) {
    IN_CONTEXT(UNKNOWN);
    if (running.stream == s) wait_for_kernel();
    return 0;
}

unsigned cuModuleLoadData(cuda_module *module, const void *image) {
    IN_CONTEXT(DRIVER_OUT_OF_MEMORY);
    const library_image *built = image;
    char path[] = "/tmp/gyre-double-XXXXXX";
    int file = mkstemp(path);
    bool is_written = file >= 0 && write(file, built->bytes, built->size) == (ssize_t)built->size;
    void *library = is_written ? dlopen(path, RTLD_NOW) : NULL;
    if (file >= 0) (void)close(file), (void)unlink(path);
    if (!library) (void)fprintf(stderr, "the double of the GPU: %s\n", dlerror());
    if (!library || !(*module = calloc(1, sizeof **module))) return BAD_IMAGE;
    (*module)->library = library;
    cuda_double.live++;
    return 0;
}

unsigned cuModuleUnload(cuda_module module) {
    LOCKED;
    wait_for_kernel();
    dlclose(module->library);
    free(module);
    cuda_double.live--;
    return 0;
}

unsigned cuModuleGetFunction(cuda_function *f, cuda_module module, const char *name) {
    IN_CONTEXT(UNKNOWN);
    void *run = dlsym(module->library, name);
    const unsigned long *size = dlsym(module->library, "gyre_kernel_size");
    if (!run || !size || *size > sizeof running.argument) return INVALID;
    *f = &module->kernel;
    **f = (struct CUfunc_st){NULL, *size, PLAIN_SHARED_BYTES};
    memcpy(&(*f)->run, &run, sizeof run);
    return 0;
}

unsigned cuFuncGetAttribute(int *value, unsigned attribute, cuda_function f) {
    IN_CONTEXT(UNKNOWN);
    *value = 0;
    return f && attribute == FUNCTION_FRAME_BYTES ? 0 : INVALID;
}

unsigned cuFuncSetAttribute(cuda_function f, unsigned attribute, int value) {
    IN_CONTEXT(UNKNOWN);
    f->shared_bytes = (size_t)value;
    return attribute == FUNCTION_SHARED_BYTES && f->shared_bytes <= device_shape().shared_bytes
               ? 0
               : INVALID;
}

unsigned cuLaunchCooperativeKernel(cuda_function f, unsigned blocks_x, unsigned blocks_y,
                                   unsigned blocks_z, unsigned threads_x, unsigned threads_y,
                                   unsigned threads_z, unsigned shared_bytes, cuda_stream s,
                                   void **arguments) {
    IN_CONTEXT(UNKNOWN);
    grid_shape most = device_shape(), shape = {(int)blocks_x, (int)threads_x, shared_bytes};
    if (shape.blocks > most.blocks) return TOO_LARGE;
    if (!s || blocks_y * blocks_z * threads_y * threads_z != 1 || shape.threads > most.threads ||
        shared_bytes > f->shared_bytes)
        return INVALID;
    wait_for_kernel();
    cuda_double.launches++;
    running.stream = s;
    memcpy(running.argument, arguments[0], f->argument_bytes);
    fibres_start(f->run, running.argument, shape);
    return 0;
}

/* ---- NVRTC */

struct _nvrtcProgram { /* NOLINT(*-reserved-identifier, cert-dcl*) */
    char *text;
    library_image *built;
};

/* Without a version, the library keeps nothing in its cache. Kernels must not be kept, since the
   same text may be built with other flags. */
unsigned nvrtcVersion(int *major, int *minor) {
    *major = *minor = 0;
    return getenv("GYRE_DOUBLE_CACHES") ? 0 : INVALID;
}

/* The program's own barriers stand alone on their lines, after the kernel's heading. */
static void drop_barrier(char *text) {
    cuda_double.barriers = 0;
    for (char *at = strstr(text, "KERNEL(arguments)"); at && (at = strstr(at, "  barrier(&")); at++)
        if (++cuda_double.barriers == cuda_double.dropped_barrier)
            memset(at, ' ', strcspn(at, "\n"));
}

unsigned nvrtcCreateProgram(nvrtc_program *program, const char *text, const char *name,
                            int header_count, const char *const *headers,
                            const char *const *header_names) {
    (void)name, (void)header_count, (void)headers, (void)header_names;
    MAY_FAIL(INVALID);
    if (!(*program = calloc(1, sizeof **program)) || !((*program)->text = strdup(text))) abort();
    drop_barrier((*program)->text);
    cuda_double.live++;
    return 0;
}

unsigned nvrtcDestroyProgram(nvrtc_program *program) {
    LOCKED;
    free((*program)->text);
    free((*program)->built);
    free(*program);
    cuda_double.live--;
    return 0;
}

static bool write_text(const char *path, const char *text) {
    FILE *file = fopen(path, "w");
    bool is_written = file && fputs(text, file) >= 0;
    return file && fclose(file) == 0 && is_written;
}

static library_image *read_library(const char *path) {
    FILE *file = fopen(path, "rb");
    long size = file && fseek(file, 0, SEEK_END) == 0 ? ftell(file) : 0;
    library_image *built = size > 0 ? malloc(sizeof *built + (size_t)size) : NULL;
    if (built)
        built->size =
            fseek(file, 0, SEEK_SET) == 0 ? fread(built->bytes, 1, (size_t)size, file) : 0;
    if (file) (void)fclose(file);
    return built;
}

/* The kernel links to this very library, for the functions in double_fibres.c. */
unsigned nvrtcCompileProgram(nvrtc_program program, int count, const char *const *options) {
    (void)count, (void)options;
    MAY_FAIL(BAD_TEXT);
    char folder[] = "/tmp/gyre-double-XXXXXX", source[4096], library[64], command[8192];
    const char *compiler = getenv("GYRE_DOUBLE_CC"), *texts = getenv("GYRE_DOUBLE_TEXTS");
    Dl_info self;
    if (!mkdtemp(folder) || !dladdr(&cuda_double, &self)) return BAD_TEXT;
    (void)snprintf(source, sizeof source, "%s/%d-%d.c", texts ? texts : folder, (int)getpid(),
                   (int)++cuda_double.compilations);
    (void)snprintf(library, sizeof library, "%s/kernel.so", folder);
    (void)snprintf(
        command, sizeof command,
        "%s -std=gnu11 -ffp-contract=off -fno-strict-aliasing -w -shared -fPIC '%s' '%s' -lm -o %s",
        compiler ? compiler : "cc -O1", source, self.dli_fname, library);
    if (write_text(source, program->text) && system(command) == 0) /* NOLINT(cert-env33-c) */
        program->built = read_library(library);
    if (!texts) (void)unlink(source);
    (void)unlink(library);
    (void)rmdir(folder);
    return program->built ? 0 : BAD_TEXT;
}

unsigned nvrtcGetProgramLogSize(nvrtc_program program, size_t *bytes) {
    *bytes = 1;
    return program ? 0 : INVALID;
}

unsigned nvrtcGetProgramLog(nvrtc_program program, char *log) {
    *log = 0;
    return program ? 0 : INVALID;
}

unsigned nvrtcGetCUBINSize(nvrtc_program program, size_t *bytes) {
    MAY_FAIL(INVALID);
    *bytes = sizeof *program->built + program->built->size;
    return 0;
}

unsigned nvrtcGetCUBIN(nvrtc_program program, char *image) {
    MAY_FAIL(INVALID);
    memcpy(image, program->built, sizeof *program->built + program->built->size);
    return 0;
}
