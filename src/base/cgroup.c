/* Finds the process's groups in /proc/self/cgroup and their folders in /proc/self/mountinfo.
   Whatever is missing or malformed counts as no limit. */
#include "base/cgroup.h"

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { TEXT_SIZE = 4096 };

typedef enum version { V1, V2 } version;

static int smaller(int a, int b) { return a < b ? a : b; }

static FILE *open_in(const char *folder, const char *name) {
    char path[TEXT_SIZE];
    int length = snprintf(path, sizeof path, "%s/%s", folder, name);
    return length > 0 && length < TEXT_SIZE ? fopen(path, "re") : NULL;
}

/* Reads a line without its newline. One that does not fit, as an overlay mount's may not, reads
   as empty. */
static bool read_line(FILE *file, char line[TEXT_SIZE]) {
    size_t length = 0;
    int c;
    for (; (c = getc(file)) != EOF && c != '\n'; length++)
        if (length < TEXT_SIZE) line[length] = (char)c;
    line[length < TEXT_SIZE ? length : 0] = '\0';
    return c != EOF || length > 0;
}

/* Cuts the first field off `*rest`. After the last one, fields are empty. */
static char *next_field(char **rest, const char *separator) {
    char *field = *rest;
    *rest += strcspn(field, separator);
    if (**rest) *(*rest)++ = '\0';
    return field;
}

static bool lists_cpu(char *controllers) {
    while (*controllers)
        if (strcmp(next_field(&controllers, ","), "cpu") == 0) return true;
    return false;
}

/* mountinfo writes a space, tab, newline or backslash as a backslash and three octal digits. */
static char *unescape(char *path) {
    char *to = path;
    for (const char *from = path; *from; from++) {
        if (*from == '\\' && strspn(from + 1, "01234567") >= 3) {
            *to++ = (char)((from[1] - '0') * 64 + (from[2] - '0') * 8 + (from[3] - '0'));
            from += 3;
        } else {
            *to++ = *from;
        }
    }
    *to = '\0';
    return path;
}

/* The number at that position on a file's first line; 0 if there is none. */
static long long read_number(const char *folder, const char *name, int position) {
    FILE *file = open_in(folder, name);
    if (!file) return 0;
    char line[TEXT_SIZE], *rest = line;
    read_line(file, line);
    fclose(file);
    while (position-- > 0) next_field(&rest, " ");
    return strtoll(rest, NULL, 10);
}

/* A group without a quota says "max" in version 2, and -1 in version 1. */
static int group_limit(const char *folder, version v) {
    long long quota = read_number(folder, v == V2 ? "cpu.max" : "cpu.cfs_quota_us", 0);
    long long period = read_number(folder, v == V2 ? "cpu.max" : "cpu.cfs_period_us", v == V2);
    if (quota <= 0 || period <= 0) return INT_MAX;
    long long cores = (quota - 1) / period + 1;
    return cores < INT_MAX ? (int)cores : INT_MAX;
}

/* Walks from `group` up to `top`, the group that is mounted at `mount_point`. */
static int lineage_limit(const char *root, const char *mount_point, const char *top,
                         const char *group, version v) {
    size_t shared = strcmp(top, "/") == 0 ? 0 : strlen(top);
    if (strncmp(group, top, shared) != 0) return INT_MAX;
    const char *below = group + shared;
    if (*below && *below != '/') return INT_MAX;

    char folder[TEXT_SIZE];
    int length = snprintf(folder, sizeof folder, "%s%s%s", root, mount_point, below);
    if (length < 0 || length >= TEXT_SIZE) return INT_MAX;
    char *descent = folder + strlen(root) + strlen(mount_point);

    int limit = group_limit(folder, v);
    for (char *slash; (slash = strrchr(descent, '/'));) {
        *slash = '\0';
        limit = smaller(limit, group_limit(folder, v));
    }
    return limit;
}

/* A line is "id parent device top mount-point options [tags...] - type source controllers". */
static int hierarchy_limit(const char *root, const char *group, version v) {
    FILE *mounts = open_in(root, "proc/self/mountinfo");
    if (!mounts) return INT_MAX;
    int limit = INT_MAX;
    for (char line[TEXT_SIZE]; read_line(mounts, line);) {
        char *rest = line;
        for (int i = 0; i < 3; i++) next_field(&rest, " ");
        const char *top = unescape(next_field(&rest, " "));
        const char *mount_point = unescape(next_field(&rest, " "));
        while (*rest && strcmp(next_field(&rest, " "), "-") != 0) continue;
        const char *type = next_field(&rest, " ");
        next_field(&rest, " ");
        if (v == V2 ? strcmp(type, "cgroup2") == 0 : strcmp(type, "cgroup") == 0 && lists_cpu(rest))
            limit = smaller(limit, lineage_limit(root, mount_point, top, group, v));
    }
    fclose(mounts);
    return limit;
}

/* A line is "id:controllers:group", and version 2 has the id 0. */
int cgroup_cpu_limit(const char *root) {
    FILE *groups = open_in(root, "proc/self/cgroup");
    if (!groups) return INT_MAX;
    int limit = INT_MAX;
    for (char line[TEXT_SIZE]; read_line(groups, line);) {
        char *rest = line;
        version v = strcmp(next_field(&rest, ":"), "0") == 0 ? V2 : V1;
        char *controllers = next_field(&rest, ":");
        if (v == V2 || lists_cpu(controllers))
            limit = smaller(limit, hierarchy_limit(root, rest, v));
    }
    fclose(groups);
    return limit;
}
