#include "support/folder.h"

#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/tensors.h"

static const char *root;
static pid_t owner;

const char *path_in(const char *folder, const char *name) {
    size_t size = strlen(folder) + strlen(name) + 2;
    char *path = lasting_memory(size);
    (void)snprintf(path, size, "%s/%s", folder, name);
    return path;
}

static int is_child(const struct dirent *entry) {
    return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

static int compare_names(const struct dirent **a, const struct dirent **b) {
    int longer = (int)strlen((*a)->d_name) - (int)strlen((*b)->d_name);
    return longer ? longer : strcmp((*a)->d_name, (*b)->d_name);
}

static void remove_tree(const char *path) {
    if (unlink(path) == 0) return;
    empty_folder(path);
    (void)rmdir(path);
}

void empty_folder(const char *path) {
    struct dirent **entries = NULL;
    int count = scandir(path, &entries, is_child, NULL);
    for (int i = 0; i < count; i++) {
        char child[4096];
        (void)snprintf(child, sizeof child, "%s/%s", path, entries[i]->d_name);
        remove_tree(child);
        free(entries[i]);
    }
    free((void *)entries);
}

static void remove_root(void) {
    if (getpid() == owner) remove_tree(root);
}

static const char *make_folder_in(const char *parent) {
    char *path = (char *)path_in(parent, "gyre-XXXXXX");
    assert_non_null(mkdtemp(path));
    return path;
}

const char *temporary_folder(void) {
    if (!root) {
        const char *parent = getenv("TMPDIR");
        root = make_folder_in(parent && *parent ? parent : "/tmp");
        owner = getpid();
        assert_int_equal(atexit(remove_root), 0);
    }
    return make_folder_in(root);
}

const char *folder_listing(const char *folder, const char *prefix) {
    struct dirent **entries;
    int count = scandir(folder, &entries, is_child, compare_names);
    assert_true(count >= 0);
    size_t size = (size_t)count * (sizeof entries[0]->d_name + 1) + 1, used = 0;
    char *listing = lasting_memory(size);
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        if (strncmp(name, prefix, strlen(prefix)) == 0)
            used += (size_t)snprintf(listing + used, size - used, "%s%s", used ? " " : "", name);
        free(entries[i]);
    }
    free((void *)entries);
    return listing;
}

contents read_file(const char *path) {
    struct stat about;
    if (stat(path, &about) != 0) fail_at(__FILE__, __LINE__, "%s does not exist", path);
    contents c = {lasting_memory((size_t)about.st_size + 1), (size_t)about.st_size};
    FILE *file = fopen(path, "rb");
    assert_non_null(file);
    assert_int_equal(fread(c.bytes, 1, c.size, file), c.size);
    assert_int_equal(fclose(file), 0);
    return c;
}

void write_file(const char *path, const void *bytes, size_t size) {
    FILE *file = fopen(path, "wb");
    assert_non_null(file);
    assert_int_equal(fwrite(bytes, 1, size, file), size);
    assert_int_equal(fclose(file), 0);
}

void limit_file_size(int64_t size) {
    struct rlimit limit;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &limit), 0);
    limit.rlim_cur = size < 0 ? limit.rlim_max : (rlim_t)size;
    assert_true(signal(SIGXFSZ, SIG_IGN) != SIG_ERR);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &limit), 0);
}
