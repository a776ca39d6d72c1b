/* Feeds workbooks to their reader. A changed zip archive would only fail its checksum, so the input
   is a byte of flags and then the names and contents of parts, between NULs, which are zipped here.
 */
#include <string.h>
#include <zip.h>

#include "fuzzed_tables.h"
#include "read/decode.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static buffer zipped(buffer parts) {
    zip_source_t *memory = zip_source_buffer_create(NULL, 0, 0, NULL);
    zip_t *zip = zip_open_from_source(memory, ZIP_TRUNCATE, NULL);
    if (!zip) abort();
    zip_source_keep(memory);
    for (const char *name = parts.at, *content;
         name < parts.at + parts.count &&
         (content = name + strlen(name) + 1) < parts.at + parts.count;
         name = content + strlen(content) + 1) {
        zip_source_t *source = zip_source_buffer(zip, content, strlen(content), 0);
        zip_int64_t index = zip_file_add(zip, name, source, 0);
        if (index < 0)
            zip_source_free(source);
        else
            (void)zip_set_file_compression(zip, (zip_uint64_t)index, ZIP_CM_STORE, 0);
    }
    if (zip_close(zip) != 0) zip_discard(zip);
    buffer bytes = {0};
    append(&bytes, "", 0);
    if (zip_source_open(memory) == 0) {
        char chunk[4096];
        for (zip_int64_t size; (size = zip_source_read(memory, chunk, sizeof chunk)) > 0;)
            append(&bytes, chunk, size);
        (void)zip_source_close(memory);
    }
    zip_source_free(memory);
    return bytes;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    if (size == 0) return 0;
    buffer input = {0};
    append(&input, bytes + 1, (int64_t)size - 1);
    if (!is_zip(&input)) input = zipped(input);
    read_as_table(bytes[0], input.at, (size_t)input.count);
    return 0;
}
