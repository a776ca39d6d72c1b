/* Decodes UTF-8 strictly: overlong forms, surrogates and codes past U+10FFFF are not valid. */
#include "io/utf8.h"

#include <stdint.h>

size_t utf8_next(const char *text, size_t size) {
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    if (size == 0) return 0;
    const uint8_t *bytes = (const uint8_t *)text;
    if (bytes[0] < 0x80) return 1;
    size_t length = bytes[0] < 0xe0 ? 2 : bytes[0] < 0xf0 ? 3 : 4;
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4 || length > size) return 0;
    uint32_t code = bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80) return 0;
        code = code << 6 | (bytes[i] & 0x3fU);
    }
    bool surrogate = code >= 0xd800 && code <= 0xdfff;
    return code < smallest[length] || code > 0x10ffff || surrogate ? 0 : length;
}

bool utf8_is_valid(const char *text, size_t size) {
    for (size_t at = 0, length; at < size; at += length) {
        length = utf8_next(text + at, size - at);
        if (length == 0) return false;
    }
    return true;
}
