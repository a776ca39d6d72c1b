/* Feeds any bytes to the readers of tables: JSON, fastText's form, and delimited text with or
   without a header. The first byte chooses the flags. */
#include "fuzzed_tables.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    if (size > 0) read_as_table(bytes[0], bytes + 1, size - 1);
    return 0;
}
