/* A model may come from anyone, and whatever it reads can show in its outputs. So external data
   must be a regular file inside the model's folder, also once all links have been followed. */
#define _DEFAULT_SOURCE /* for realpath */
#include "import/model_files.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "import/model.h"

typedef struct open_file {
    const char *subject; /* for messages */
    int descriptor;
    int64_t size;
} open_file;

static bool fail_to_read(ledger *l, const char *subject) {
    char cause[128] = "an unknown error";
    (void)strerror_r(errno, cause, sizeof cause);
    return ledger_fail(l, GY_IO_ERROR, "%s cannot be read: %s", subject, cause);
}

/* Without O_NONBLOCK, opening a named pipe would wait for a writer. */
static bool open_regular(ledger *l, const char *path, open_file *f) {
    struct stat about;
    f->descriptor = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (f->descriptor < 0) return fail_to_read(l, f->subject);
    if (fstat(f->descriptor, &about) == 0 && S_ISREG(about.st_mode)) {
        f->size = about.st_size;
        return true;
    }
    close(f->descriptor);
    return ledger_fail(l, GY_IO_ERROR, "%s is not a regular file", f->subject);
}

static void *read_range(ledger *l, const open_file *f, int64_t offset, int64_t size) {
    char *bytes = LEDGER_NEW(l, char, size);
    for (int64_t done = 0; bytes && done < size;) {
        ssize_t got = pread(f->descriptor, bytes + done, (size_t)(size - done), offset + done);
        if (got < 0 && errno == EINTR) continue;
        if (got == 0) ledger_fail(l, GY_IO_ERROR, "%s shrank while it was read", f->subject);
        if (got < 0) fail_to_read(l, f->subject);
        if (got <= 0) return NULL;
        done += got;
    }
    return bytes;
}

void *read_model_file(ledger *l, const char *path, int64_t *size) {
    open_file f = {"it"};
    if (!open_regular(l, path, &f)) return NULL;
    void *bytes = wire_check_size(l, f.size) ? read_range(l, &f, 0, f.size) : NULL;
    close(f.descriptor);
    *size = f.size;
    return bytes;
}

/* The length of the path's folder, with its last slash. */
static int folder_length(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash - path + 1) : 0;
}

static bool resolve_beside(const char *model_path, const char *name, char resolved[PATH_MAX]) {
    char joined[PATH_MAX];
    int length =
        snprintf(joined, sizeof joined, "%.*s%s", folder_length(model_path), model_path, name);
    errno = ENAMETOOLONG;
    return length >= 0 && length < PATH_MAX && realpath(joined, resolved);
}

/* A model that is a link has two folders. The caches of model hubs keep both it and its data as
   links into the second. */
static bool lies_with_model(const char *model_path, const char *resolved) {
    char own[PATH_MAX];
    if (realpath(model_path, own) && strncmp(own, resolved, (size_t)folder_length(own)) == 0)
        return true;
    if (!resolve_beside(model_path, ".", own)) return false;
    size_t length = strlen(own);
    return strncmp(own, resolved, length) == 0 && (length == 1 || resolved[length] == '/');
}

/* This is judged by the text alone, so that a refusal tells nothing of which files exist. */
static bool leads_out(const char *location) {
    for (const char *part = location; part; part = strchr(part, '/')) {
        part += *part == '/';
        if (strncmp(part, "..", 2) == 0 && (!part[2] || part[2] == '/')) return true;
    }
    return *location == '/';
}

static const char *external_entry(const Onnx__TensorProto *tensor, const char *key) {
    for (size_t i = 0; i < tensor->n_external_data; i++)
        if (strcmp(text_of(tensor->external_data[i]->key), key) == 0)
            return tensor->external_data[i]->value;
    return NULL;
}

/* Negative if the entry is no count of bytes. */
static int64_t external_count(const Onnx__TensorProto *tensor, const char *key, int64_t usual) {
    const char *digits = external_entry(tensor, key);
    if (!digits) return usual;
    char *end;
    int64_t count = strtoll(digits, &end, 10);
    return end == digits || *end ? -1 : count;
}

bool read_external_data(ledger *l, const char *model_path, Onnx__TensorProto *tensor,
                        int64_t size) {
    const char *location = text_of(external_entry(tensor, "location"));
    char subject[320], resolved[PATH_MAX];
    (void)snprintf(subject, sizeof subject, "the external data \"%.160s\" of tensor \"%.100s\"",
                   location, text_of(tensor->name));
    int64_t offset = external_count(tensor, "offset", 0);
    if (offset < 0 || external_count(tensor, "length", size) != size)
        return ledger_fail(l, GY_BAD_FILE, "%s has a wrong offset or length", subject);
    if (!model_path)
        return ledger_fail(l, GY_INVALID, "%s can be found only if the model is read from its file",
                           subject);
    bool is_outside = leads_out(location);
    if (!is_outside && !resolve_beside(model_path, location, resolved))
        return fail_to_read(l, subject);
    if (is_outside || !lies_with_model(model_path, resolved))
        return ledger_fail(l, GY_BAD_FILE, "%s lies outside the model's folder", subject);

    open_file f = {subject};
    if (!open_regular(l, resolved, &f)) return false;
    bool fits = offset <= f.size && size <= f.size - offset;
    uint8_t *bytes = fits ? read_range(l, &f, offset, size) : NULL;
    close(f.descriptor);
    if (!fits) return ledger_fail(l, GY_BAD_FILE, "%s is cut short", subject);
    tensor->raw_data = (ProtobufCBinaryData){(size_t)size, bytes};
    tensor->has_raw_data = true;
    tensor->has_data_location = false;
    tensor->n_external_data = 0;
    return bytes != NULL;
}
