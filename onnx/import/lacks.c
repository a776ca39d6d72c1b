/* Collects what a model needs and Gyre lacks, each thing once. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "import/element_types.h"
#include "import/linker.h"

void note_lack(linker *k, const char *format, ...) {
    char lack[160] = ", ";
    va_list args;
    va_start(args, format);
    (void)vsnprintf(lack + 2, sizeof lack - 2, format, args);
    va_end(args);
    size_t length = strlen(lack), used = strlen(k->lacks);
    for (const char *at = k->lacks; (at = strstr(at, lack)); at++)
        if (at[length] == ',' || !at[length]) return;
    if (used + length < sizeof k->lacks)
        memcpy(k->lacks + used, lack, length + 1);
    else
        k->lacks_more = true;
}

bool check_element_type(linker *k, int64_t type) {
    const element_type *e = element_type_of(type);
    if (!e->bytes) note_lack(k, "type %s", e->name);
    return e->bytes > 0;
}

bool check_no_lacks(linker *k) {
    if (!*k->lacks) return true;
    return ledger_fail(k->ledger, GY_INVALID, "it needs what Gyre lacks: %s%s", k->lacks + 2,
                       k->lacks_more ? ", and more" : "");
}
