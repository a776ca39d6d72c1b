/* Finds the process's groups in /proc/self/cgroup and their folders in /proc/self/mountinfo.
   Whatever is missing or malformed counts as no limit. */
#include "base/cgroup.h"

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

enum { TEXT_SIZE = 4096 };

typedef enum version { V1, V2 } version;

/* What is asked of each group: the controller that knows it in version 1, and a function that reads
   it from a group's folder, and gives INT64_MAX for no limit. */
typedef struct question {
    const char *root, *controller;
    int64_t (*ask)(const char *folder, version v);
} question;

static int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }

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

static bool lists(char *controllers, const char *wanted) {
    while (*controllers)
        if (strcmp(next_field(&controllers, ","), wanted) == 0) return true;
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
static int64_t group_cores(const char *folder, version v) {
    long long quota = read_number(folder, v == V2 ? "cpu.max" : "cpu.cfs_quota_us", 0);
    long long period = read_number(folder, v == V2 ? "cpu.max" : "cpu.cfs_period_us", v == V2);
    return quota > 0 && period > 0 ? size_pieces(quota, period) : INT64_MAX;
}

/* The group's total use is no guide: it includes cached files, which the kernel drops on demand. In
   version 1, the names that begin with "total_" count the group's descendants too. */
static int64_t memory_held(const char *folder, version v) {
    static const char names[][20] = {"total_active_anon", "total_inactive_anon",
                                     "total_unevictable"};
    FILE *file = open_in(folder, "memory.stat");
    if (!file) return 0;
    int64_t held = 0;
    for (char line[TEXT_SIZE]; read_line(file, line);) {
        char *rest = line;
        const char *name = next_field(&rest, " ");
        long long bytes = strtoll(rest, NULL, 10);
        for (size_t i = 0; i < sizeof names / sizeof *names; i++)
            if (bytes > 0 && strcmp(name, names[i] + (v == V2 ? strlen("total_") : 0)) == 0)
                held += smaller(bytes, INT64_MAX - held);
    }
    fclose(file);
    return held;
}

/* A group without a limit says "max" in version 2, and nearly 2^63 in version 1. The kernel's page
   tables count against the limit too, and take less than 1/128 of it. */
static int64_t group_memory(const char *folder, version v) {
    long long limit = read_number(folder, v == V2 ? "memory.max" : "memory.limit_in_bytes", 0);
    if (limit <= 0 || limit > INT64_MAX / 2) return INT64_MAX;
    limit -= limit / 128;
    return limit - smaller(memory_held(folder, v), limit);
}

/* Walks from `group` up to `top`, the group that is mounted at `mount_point`. */
static int64_t lineage_limit(const question *q, const char *mount_point, const char *top,
                             const char *group, version v) {
    size_t shared = strcmp(top, "/") == 0 ? 0 : strlen(top);
    if (strncmp(group, top, shared) != 0) return INT64_MAX;
    const char *below = group + shared;
    if (*below && *below != '/') return INT64_MAX;

    char folder[TEXT_SIZE];
    int length = snprintf(folder, sizeof folder, "%s%s%s", q->root, mount_point, below);
    if (length < 0 || length >= TEXT_SIZE) return INT64_MAX;
    char *descent = folder + strlen(q->root) + strlen(mount_point);

    int64_t limit = q->ask(folder, v);
    for (char *slash; (slash = strrchr(descent, '/'));) {
        *slash = '\0';
        limit = smaller(limit, q->ask(folder, v));
    }
    return limit;
}

/* A line is "id parent device top mount-point options [tags...] - type source controllers". */
static int64_t hierarchy_limit(const question *q, const char *group, version v) {
    FILE *mounts = open_in(q->root, "proc/self/mountinfo");
    if (!mounts) return INT64_MAX;
    int64_t limit = INT64_MAX;
    for (char line[TEXT_SIZE]; read_line(mounts, line);) {
        char *rest = line;
        for (int i = 0; i < 3; i++) next_field(&rest, " ");
        const char *top = unescape(next_field(&rest, " "));
        const char *mount_point = unescape(next_field(&rest, " "));
        while (*rest && strcmp(next_field(&rest, " "), "-") != 0) continue;
        const char *type = next_field(&rest, " ");
        next_field(&rest, " ");
        if (v == V2 ? strcmp(type, "cgroup2") == 0
                    : strcmp(type, "cgroup") == 0 && lists(rest, q->controller))
            limit = smaller(limit, lineage_limit(q, mount_point, top, group, v));
    }
    fclose(mounts);
    return limit;
}

/* A line is "id:controllers:group", and version 2 has the id 0. */
static int64_t tightest_limit(const question *q) {
    FILE *groups = open_in(q->root, "proc/self/cgroup");
    if (!groups) return INT64_MAX;
    int64_t limit = INT64_MAX;
    for (char line[TEXT_SIZE]; read_line(groups, line);) {
        char *rest = line;
        version v = strcmp(next_field(&rest, ":"), "0") == 0 ? V2 : V1;
        char *controllers = next_field(&rest, ":");
        if (v == V2 || lists(controllers, q->controller))
            limit = smaller(limit, hierarchy_limit(q, rest, v));
    }
    fclose(groups);
    return limit;
}

int cgroup_cpu_limit(const char *root) {
    return (int)smaller(tightest_limit(&(question){root, "cpu", group_cores}), INT_MAX);
}

int64_t cgroup_memory_room(const char *root) {
    return tightest_limit(&(question){root, "memory", group_memory});
}
