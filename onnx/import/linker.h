/* What the parts of linking share. Damage fails the ledger at once. What Gyre merely lacks is
   noted, and linking goes on, so that one message can list it all. */
#ifndef GYRE_ONNX_IMPORT_LINKER_H
#define GYRE_ONNX_IMPORT_LINKER_H

#include "import/model.h"

/* What linking finds out about a slot. */
enum {
    MUST_BE_KNOWN = 1, /* while tracing */
    IS_STATISTIC = 2,  /* it looks like a weight, but is not learned by gradients */
};

typedef struct linker {
    gy_onnx *model;
    ledger *ledger;
    const char *path;
    function *functions; /* sorted by domain and name */
    LIST(uint8_t) marks; /* for each slot */
    LIST(stored *) constants;
    int64_t step_count, depth;
    char lacks[800]; /* each after ", " */
    bool lacks_more; /* than that has room for */
} linker;

void note_lack(linker *k, const char *format, ...) FORMATS(2, 3);

/* Whether Gyre has the type. If not, it notes that. */
bool check_element_type(linker *k, int64_t type);

/* Fails the ledger if anything has been noted. */
bool check_no_lacks(linker *k);

/* Once the graphs are linked, these fill in the model's ports and its weights. */
bool describe_ports(linker *k, Onnx__ValueInfoProto *const *inputs);
bool list_weights(linker *k);

/* Notes that an initializer is the default of that input. */
bool describe_default(linker *k, stored *s, const Onnx__ValueInfoProto *input);

#endif
