/* Executable memory. It is written first and made executable afterwards, never both at once. The
   pages come from the system, not from the context's allocator, and are freed with the program. A
   usual model takes a few tens of kilobytes; 4,000 unrolled steps of tanh(x) + sin(x) take 2 MB.

   macOS allows this as Linux does, unless the program has the hardened runtime. Such a program
   could use MAP_JIT only with an entitlement, and is left to the VM. */
#define _DEFAULT_SOURCE /* NOLINT: for MAP_ANONYMOUS */
#include <string.h>
#include <sys/mman.h>

#include "backend/cpu/emitter/emitter.h"

void *pages_new(const void *bytes, size_t size) {
    /* cppcheck-suppress invalidFunctionArg ; an anonymous mapping takes -1 for its file */
    char *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) return NULL;
    memcpy(pages, bytes, size);
    if (mprotect(pages, size, PROT_READ | PROT_EXEC) != 0) {
        pages_free(pages, size);
        return NULL;
    }
    __builtin___clear_cache(pages, pages + size);
    return pages;
}

void pages_free(void *pages, size_t size) {
    if (pages) (void)munmap(pages, size);
}
