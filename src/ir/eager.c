#include "ir/eager.h"

#include <string.h>

#include "base/cpu.h"

bool ir_evaluate(ir_graph *g, const ir_node *node, void *out, error *e) {
    gy_tensor few[4], *in = few;
    if (node->operand_count > 4)
        in = memory_new(g->arena.allocator, (size_t)node->operand_count * sizeof *in, e);
    if (!in) return false;
    for (int i = 0; i < node->operand_count; i++) in[i] = ir_tensor(node->operands[i]);
    op_call call = {.node = node, .in = in, .lists = g->lists, .error = e};
    if (node->result_count) call.out = ir_tensor(node->results);
    call.out.data = out;
    cpu_float_mode mode = cpu_get_float_mode();
    if (!g->keep_denormals) cpu_set_float_mode(cpu_flushing_denormals(mode));
    bool ok = op_run(&call);
    cpu_set_float_mode(mode);
    if (in != few) memory_free(g->arena.allocator, in);
    return ok;
}

ir_node *eager_allocate(ir_graph *g, size_t size) {
    ir_node *node = memory_zeroed(g->arena.allocator, size, &g->error);
    if (!node) return NULL;
    node->references = 1;
    node->next = g->fresh;
    return g->fresh = node;
}

static bool passes_gradient(const ir_node *node) {
    bool may = node->op->vjp || node->op->dispose;
    for (int i = 0; may && i < node->result_count; i++)
        if (dtype_is_float(node->results[i].type.dtype)) return true;
    return false;
}

/* An alias that keeps its operands can use their memory too. */
static bool borrows_data(const ir_node *node) {
    return node->op->flags & OP_ALIAS && passes_gradient(node);
}

static void copy_data(ir_value *x, const void *source) {
    if (x->type.depth) *(list **)x->data = list_retain(*(list *const *)source);
    if (!x->type.depth && type_bytes(&x->type))
        memcpy(x->data, source, (size_t)type_bytes(&x->type));
}

static void compute(ir_graph *g, ir_node *node, const void *constant) {
    for (int i = 0; i < node->result_count; i++) {
        ir_value *y = &node->results[i];
        if (borrows_data(node)) {
            y->data = node->operands[i]->data;
            continue;
        }
        y->data = memory_new(g->arena.allocator, (size_t)type_bytes(&y->type), &g->error);
        if (!y->data) return;
        if (y->type.depth) *(list **)y->data = NULL;
        if (node->op->flags & OP_ALIAS) copy_data(y, node->operands[i]->data);
        if (constant) copy_data(y, constant);
    }
    if (node->op == &op_constant || node->op->flags & OP_ALIAS) return;
    error e;
    error_clear(&e);
    if (ir_evaluate(g, node, node->result_count ? node->results->data : NULL, &e)) return;
    if (g->rehearsing && e.status != GY_OUT_OF_MEMORY) {
        if (node->result_count)
            memset(node->results->data, 0, (size_t)type_bytes(&node->results->type));
        return;
    }
    if (node->op->flags & OP_EFFECT)
        g->origin.subject = NULL; /* a check has a message of its own */
    ir_fail_with(g, e.status, "%s", e.message);
}

void eager_finish(ir_graph *g, ir_node *node, const void *constant) {
    compute(g, node, constant);
    if (!passes_gradient(node) && !node->keeps_operands) node->operand_count = 0;
    for (int i = 0; i < node->operand_count; i++) ir_retain(g, node->operands[i]);
}

ir_value *ir_retain(ir_graph *g, ir_value *x) {
    if (g->eager && x && x != &g->poison) x->node->references++;
    return x;
}

static void destroy(ir_graph *g, ir_node *node) {
    for (int i = 0; i < node->result_count && !borrows_data(node); i++) {
        ir_value *y = &node->results[i];
        if (y->type.depth && y->data) list_release(g->lists, *(list **)y->data);
        memory_free(g->arena.allocator, y->data);
    }
    if (node->op->dispose) node->op->dispose(node->attrs.payload);
    memory_free(g->arena.allocator, node);
}

/* Without recursion, as the chain of an unrolled loop is as long as the loop. */
static void release_node(ir_graph *g, ir_node *node) {
    if (--node->references) return;
    node->next = NULL;
    for (ir_node *dead = node; dead;) {
        node = dead;
        dead = node->next;
        for (int i = 0; i < node->operand_count; i++) {
            ir_node *operand = node->operands[i]->node;
            if (--operand->references) continue;
            operand->next = dead;
            dead = operand;
        }
        destroy(g, node);
    }
}

void ir_release(ir_graph *g, ir_value *x) {
    if (g->eager && x && x != &g->poison) release_node(g, x->node);
}

void ir_drain(ir_graph *g, const ir_node *mark) {
    while (g->fresh != mark) {
        ir_node *node = g->fresh;
        g->fresh = node->next;
        release_node(g, node);
    }
}
