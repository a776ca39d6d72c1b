/* The part of NVIDIA's driver and of NVRTC that Gyre uses, as lists, so that building needs none of
   their headers. A test holds each entry against the real cuda.h and nvrtc.h. Every function gives
   a status, of which 0 is success. */
#ifndef GYRE_DEVICE_CUDA_CALLS_H
#define GYRE_DEVICE_CUDA_CALLS_H

#include <stddef.h>

typedef unsigned long long cuda_address;
typedef struct CUctx_st *cuda_context;
typedef struct CUstream_st *cuda_stream;
typedef struct CUmod_st *cuda_module;
typedef struct CUfunc_st *cuda_function;
typedef struct _nvrtcProgram *nvrtc_program; /* NOLINT(*-reserved-identifier, cert-dcl*) */

/* X(name, the suffix of its symbol, parameters) */
#define EACH_DRIVER_CALL(X)                                                                        \
    X(cuInit, , (unsigned flags))                                                                  \
    X(cuGetErrorString, , (unsigned status, const char **text))                                    \
    X(cuDriverGetVersion, , (int *version))                                                        \
    X(cuDeviceGetCount, , (int *count))                                                            \
    X(cuDeviceGet, , (int *device, int ordinal))                                                   \
    X(cuDeviceGetAttribute, , (int *value, unsigned attribute, int device))                        \
    X(cuDevicePrimaryCtxRetain, , (cuda_context * context, int device))                            \
    X(cuDevicePrimaryCtxRelease, _v2, (int device))                                                \
    X(cuCtxPushCurrent, _v2, (cuda_context context))                                               \
    X(cuCtxPopCurrent, _v2, (cuda_context * context))                                              \
    X(cuCtxGetLimit, , (size_t * value, unsigned limit))                                           \
    X(cuCtxSetLimit, , (unsigned limit, size_t value))                                             \
    X(cuMemAlloc, _v2, (cuda_address * address, size_t bytes))                                     \
    X(cuMemFree, _v2, (cuda_address address))                                                      \
    X(cuMemHostAlloc, , (void **memory, size_t bytes, unsigned flags))                             \
    X(cuMemFreeHost, , (void *memory))                                                             \
    X(cuMemcpyHtoDAsync, _v2, (cuda_address to, const void *from, size_t bytes, cuda_stream s))    \
    X(cuMemcpyDtoHAsync, _v2, (void *to, cuda_address from, size_t bytes, cuda_stream s))          \
    X(cuMemsetD8Async, , (cuda_address to, unsigned char value, size_t bytes, cuda_stream s))      \
    X(cuStreamCreate, , (cuda_stream * s, unsigned flags))                                         \
    X(cuStreamDestroy, _v2, (cuda_stream s))                                                       \
    X(cuStreamQuery, , (cuda_stream s))                                                            \
    X(cuStreamSynchronize, , (cuda_stream s))                                                      \
    X(cuModuleLoadData, , (cuda_module * module, const void *image))                               \
    X(cuModuleUnload, , (cuda_module module))                                                      \
    X(cuModuleGetFunction, , (cuda_function * f, cuda_module module, const char *name))            \
    X(cuFuncGetAttribute, , (int *value, unsigned attribute, cuda_function f))                     \
    X(cuFuncSetAttribute, , (cuda_function f, unsigned attribute, int value))                      \
    X(cuLaunchCooperativeKernel, ,                                                                 \
      (cuda_function f, unsigned blocks_x, unsigned blocks_y, unsigned blocks_z,                   \
       unsigned threads_x, unsigned threads_y, unsigned threads_z, unsigned shared_bytes,          \
       cuda_stream s, void **arguments))

#define EACH_NVRTC_CALL(X)                                                                         \
    X(nvrtcVersion, , (int *major, int *minor))                                                    \
    X(nvrtcCreateProgram, ,                                                                        \
      (nvrtc_program * program, const char *text, const char *name, int header_count,              \
       const char *const *headers, const char *const *header_names))                               \
    X(nvrtcDestroyProgram, , (nvrtc_program * program))                                            \
    X(nvrtcCompileProgram, , (nvrtc_program program, int count, const char *const *options))       \
    X(nvrtcGetProgramLogSize, , (nvrtc_program program, size_t * bytes))                           \
    X(nvrtcGetProgramLog, , (nvrtc_program program, char *log))                                    \
    X(nvrtcGetCUBINSize, , (nvrtc_program program, size_t * bytes))                                \
    X(nvrtcGetCUBIN, , (nvrtc_program program, char *image))

/* X(our name, theirs, value) */
#define EACH_CUDA_CONSTANT(X)                                                                      \
    X(DRIVER_OUT_OF_MEMORY, CUDA_ERROR_OUT_OF_MEMORY, 2)                                           \
    X(DRIVER_NOT_READY, CUDA_ERROR_NOT_READY, 600)                                                 \
    X(ATTRIBUTE_THREADS, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 1)                             \
    X(ATTRIBUTE_PROCESSORS, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)                          \
    X(ATTRIBUTE_HAS_TIMEOUT, CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT, 17)                          \
    X(ATTRIBUTE_MAJOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)                           \
    X(ATTRIBUTE_MINOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)                           \
    X(ATTRIBUTE_COOPERATES, CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH, 95)                            \
    X(ATTRIBUTE_SHARED_BYTES, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 97)           \
    X(FUNCTION_FRAME_BYTES, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, 3)                                 \
    X(FUNCTION_SHARED_BYTES, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8)                   \
    X(LIMIT_STACK_BYTES, CU_LIMIT_STACK_SIZE, 0)                                                   \
    X(PINNED_AND_MAPPED, CU_MEMHOSTALLOC_DEVICEMAP, 2)                                             \
    X(STREAM_INDEPENDENT, CU_STREAM_NON_BLOCKING, 1)

#define DECLARE_CONSTANT(ours, theirs, value) ours = (value),
enum { EACH_CUDA_CONSTANT(DECLARE_CONSTANT) };

/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define DECLARE_POINTER(name, suffix, parameters) unsigned(*name) parameters;
typedef struct cuda_calls {
    EACH_DRIVER_CALL(DECLARE_POINTER)
    EACH_NVRTC_CALL(DECLARE_POINTER)
} cuda_calls;

#endif
