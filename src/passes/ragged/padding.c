/* Finds the nodes that can do without the padding of a ragged batch. */
#include "passes/ragged/packer.h"

bool skips_rows(const packer *p, const ir_control *loop) {
    return loop->lengths && !map_get(&p->entangled, (uint64_t)loop->family);
}

/* A backward loop reads what its forward loop stacked, so a whole family skips rows or none does.
 */
static void survey_families(packer *p, const ir_region *region) {
    FOR_EACH_NODE (node, region) {
        const ir_control *c = node->control;
        for (int i = 0; c && i < c->region_count; i++) survey_families(p, &c->regions[i]);
        if (c && c->family && !(c->lengths && note_ragged_loop(p, c)))
            map_put(&p->entangled, p->rows.r->scratch, (uint64_t)c->family, p);
    }
}

/* ---- Forward, to where the padding is zero */

static framing zero_in(const packer *p, const ir_node *reader, const ir_value *x) {
    return x->region == reader->region ? padding_of(p, x)->zero : (framing){0};
}

static framing framing_of_masking(packer *p, const ir_node *node) {
    if (!(node->op->flags & OP_SELECT) || !ir_is_filled(node->operands[2], 0) ||
        !dtype_is_float(node->results->type.dtype))
        return (framing){0};
    framing f = framing_of_mask(p, node->operands[0]);
    return f.layout && f.layout->region == node->region ? f : (framing){0};
}

static bool keeps_zeros(const ir_node *node) {
    for (int i = 1; node->op->kind == KIND_JOIN && i < node->operand_count; i++)
        if (!ir_is_filled(node->operands[i], 0)) return false;
    return op_is_view(node->op) || node->op->kind == KIND_JOIN ||
           (node->op->kind == KIND_PRODUCT && node->results->type.rank == 2);
}

ir_value *summed_operand(const ir_node *node, int operand) {
    ir_value *x = node->operands[operand];
    if (node->op->kind == KIND_SCATTER) return operand ? x : NULL;
    if (node->op->kind != KIND_PRODUCT || operand) return x;
    return ir_is(x, &op_transpose) && x->region == node->region ? ir_operand(x, 0) : NULL;
}

/* A sum over all the rows, or a product or a scatter that is one. */
static framing framing_of_summing(const packer *p, const ir_node *node) {
    if (node->op->kind == KIND_SCATTER) {
        framing f = zero_in(p, node, node->operands[2]);
        bool adds_rows = node->attrs.axis == 0 && node->operands[1]->type.rank == 1;
        return f.is_flat && adds_rows ? f : (framing){0};
    }
    bool is_product =
        node->op->kind == KIND_PRODUCT && node->results->type.rank == 2 && summed_operand(node, 0);
    for (int i = is_product; i >= 0 && (is_product || node->op->combines == &op_add); i--) {
        framing f = zero_in(p, node, summed_operand(node, i));
        if (f.layout &&
            (is_product ? f.is_flat : node->attrs.axis == 0 && node->attrs.span >= 2 - f.is_flat))
            return f;
    }
    return (framing){0};
}

static void find_zeros(packer *p, const ir_node *node) {
    padding_note *n = padding_of(p, node->results);
    bool is_product = node->op->kind == KIND_PRODUCT;
    for (int i = 0; i < node->operand_count; i++)
        n->follows_product =
            n->follows_product || is_product ||
            (node->operands[i]->type.rank > 1 && padding_of(p, node->operands[i])->follows_product);
    if (!node->operand_count) return;
    framing masked = framing_of_masking(p, node), source = zero_in(p, node, node->operands[0]);
    n->zero = masked.layout || !source.layout || !keeps_zeros(node)
                  ? masked
                  : framing_of_result(node, source);
    /* Packing takes a sort and a gather, which only a product repays. */
    if (masked.layout && !n->follows_product && !masked.layout->has_loop) n->zero = (framing){0};
    if (n->zero.layout && (is_product || (masked.layout && n->follows_product))) {
        n->way = PACKED;
        n->own = n->zero;
    } else if ((n->own = framing_of_summing(p, node)).layout) {
        n->way = SUMMED;
    }
}

/* ---- Backward, through the work whose padding nobody reads */

static void want(const packer *p, const ir_value *x, framing f) {
    if (!f.layout || !x || x->region != f.layout->region) return;
    padding_note *n = padding_of(p, x);
    if (!n->packed_uses) n->wanted = f;
    n->packed_uses += same_framing(n->wanted, f);
}

static bool is_known_before(const ir_value *x, const ir_value *y) {
    return !x || x->region != y->region || x->id < y->id;
}

static bool can_pack(const ir_node *node, framing f) {
    framing ignored;
    for (int i = 0; i < node->operand_count; i++)
        if (!framing_of_operand(node, i, f, &ignored)) return false;
    return node->operand_count && !(node->op->flags & OP_EFFECT) &&
           (op_is_view(node->op) || (is_known_before(f.layout->lengths, node->results) &&
                                     is_known_before(f.layout->trips.of, node->results)));
}

static void find_spared(const packer *p, const ir_node *node) {
    padding_note *n = padding_of(p, node->results);
    bool is_spared = n->packed_uses && n->packed_uses == p->rows.uses[node->results->id];
    if (n->way == PADDED && is_spared && can_pack(node, n->wanted)) {
        n->way = PACKED;
        n->own = n->wanted;
    }
    for (int i = 0; n->way != PADDED && i < node->operand_count; i++) {
        framing f = n->own;
        if (n->way == PACKED) framing_of_operand(node, i, n->own, &f);
        want(p, n->way == SUMMED ? summed_operand(node, i) : node->operands[i], f);
    }
}

static void survey_region(packer *p, const ir_region *region);

static void survey_control(packer *p, const ir_control *c) {
    if (!skips_rows(p, c)) {
        for (int i = 0; i < c->region_count; i++) survey_region(p, &c->regions[i]);
        return;
    }
    framing f = framing_of_loop(p, c);
    note_ragged_loop(p, c);
    FOR_EACH (ir_port *, entry, c->ports) {
        const ir_port *port = *entry;
        if (port->kind == PORT_SCAN && axis_of(&p->rows, port->param) == 0) {
            framing own = {f.layout, port->init->type.dims[0]};
            want(p, port->init, own);
        }
        if (port->kind == PORT_STACK && axis_of(&p->rows, port->result) == 1)
            *padding_of(p, port->result) = (padding_note){.zero = f, .follows_product = true};
    }
}

static void survey_region(packer *p, const ir_region *region) {
    FOR_EACH_NODE (node, region) {
        if (node->control) survey_control(p, node->control);
        if (node->result_count == 1) find_zeros(p, node);
    }
    for (int at = region->nodes.count - 1; at >= 0; at--)
        if (region->nodes.at[at]->result_count == 1) find_spared(p, region->nodes.at[at]);
}

void survey_padding(packer *p, const ir_region *top) {
    survey_families(p, top);
    survey_region(p, top);
}
