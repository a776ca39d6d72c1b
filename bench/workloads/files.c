/* Finding and reading the workloads' data. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "workload.h"

const char *path_in(const char *folder, const char *name) {
    static _Thread_local char path[4096];
    if (snprintf(path, sizeof path, "%s/%s", folder, name) >= (int)sizeof path)
        die("the path of %s is too long", name);
    return path;
}

char *read_data(const char *name) {
    const char *folder = getenv("GYRE_DATA");
    if (!folder || !*folder) die("set GYRE_DATA to the folder that holds %s", name);
    const char *path = path_in(folder, name);
    gzFile file = gzopen(path, "rb");
    if (!file) die("%s: %s", path, strerror(errno));

    enum { CHUNK = 1 << 20 };
    char *text = NULL;
    size_t size = 0;
    for (int got = CHUNK; got == CHUNK; size += (size_t)got) {
        char *larger = realloc(text, size + CHUNK);
        if (!larger) die("out of memory");
        text = larger;
        got = gzread(file, text + size, CHUNK);
        int code;
        const char *message = gzerror(file, &code);
        if (code != Z_OK) die("%s", message);
    }
    gzclose(file);
    text[size] = '\0';
    return text;
}
