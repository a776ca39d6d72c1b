#include "program/fingerprint.h"

#include <string.h>

#include "base/crc.h"
#include "ir/uses.h"
#include "program/program.h"

static void add_number(uint64_t *hash, int64_t n) { *hash = hash_bytes(*hash, &n, sizeof n); }

static void add_text(uint64_t *hash, const char *words) {
    *hash = hash_bytes(*hash, words, strlen(words) + 1);
}

static void add_value(void *hash, const ir_value *x) {
    if (!x) return;
    bool is_array = x->data && !x->type.depth;
    add_number(hash, is_array ? crc_add(0, x->data, (size_t)type_bytes(&x->type)) : x->id);
    add_number(hash, x->type.dtype);
    for (int i = 0; i < x->type.rank; i++)
        add_number(hash, x->type.dims[i].of ? GY_ANY : x->type.dims[i].n);
}

/* A payload is an address, so its names stand for it. */
static void add_ops(uint64_t *hash, const ir_region *region) {
    FOR_EACH_NODE (node, region) {
        ir_attrs attrs = node->attrs;
        const char *label;
        add_text(hash, node->op->name);
        for (int i = 0; node->op->label && (label = node->op->label(attrs.payload, i)); i++)
            add_text(hash, label);
        attrs.payload = NULL;
        *hash = hash_bytes(*hash, &attrs, sizeof attrs);
        for (int i = 0; node->control && i < node->control->region_count; i++)
            add_ops(hash, &node->control->regions[i]);
    }
}

uint64_t program_fingerprint(const gy_program *program) {
    uint64_t hash = 0;
    add_ops(&hash, &program->graph->top);
    FOR_EACH_NODE (node, &program->graph->top) ir_each_use(node, add_value, &hash);
    return hash;
}
