/* Holds the parser of loop lengths to a regular expression, and to the C library's numbers. */
#include <regex.h>
#include <stdlib.h>
#include <string.h>

#include "gyre/gyre.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    static regex_t pattern;
    static bool compiled;
    if (!compiled && regcomp(&pattern, "^[1-9][0-9]*[smh]?$", REG_EXTENDED | REG_NOSUB) != 0)
        abort();
    compiled = true;

    char *text = strndup((const char *)bytes, size), *unit;
    if (!text) abort();
    unsigned long long number = strtoull(text, &unit, 10);
    unsigned scale = *unit == 'h' ? 3600 : *unit == 'm' ? 60 : 1;
    bool valid = regexec(&pattern, text, 0, NULL, 0) == 0 && number <= (INT64_MAX - 1) / scale;
    gy_iterations read;
    if ((gy_iterations_parse(NULL, text, &read) == GY_OK) != valid) abort();
    if (valid &&
        (read.value != (int64_t)(number * scale) || (read.unit == GY_SECONDS) != (*unit != 0)))
        abort();
    free(text);
    return 0;
}
