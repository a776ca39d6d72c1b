/* Computes the nodes of an eager graph as they are made, and frees them when nothing needs them.

   An alias or a view shares its operand's buffer, and so costs nothing however large it is. The
   fast kernels read such values where they lie; for any other use they are copied into order
   first. */
#include "ir/eager.h"

#include <string.h>

#include "base/context.h"
#include "ir/fast.h"

/* Flushes denormals, unless the graph keeps them. Returns the mode to go back to. */
static cpu_float_mode enter_float_mode(const ir_graph *g) {
    cpu_float_mode mode = cpu_get_float_mode();
    if (!g->keep_denormals) cpu_set_float_mode(cpu_flushing_denormals(mode));
    return mode;
}

bool ir_evaluate(ir_graph *g, const ir_node *node, void *out, error *e) {
    gy_tensor few[4], *in = few;
    if (node->operand_count > 4)
        in = memory_new(g->arena.allocator, (size_t)node->operand_count * sizeof *in, e);
    if (!in) return false;
    for (int i = 0; i < node->operand_count; i++) in[i] = ir_tensor(node->operands[i]);
    op_call call = {.node = node, .in = in, .lists = g->lists, .error = e};
    if (node->result_count) call.out = ir_tensor(node->results);
    call.out.data = out;
    cpu_float_mode mode = enter_float_mode(g);
    bool ok = op_run(&call);
    cpu_set_float_mode(mode);
    if (in != few) memory_free(g->arena.allocator, in);
    return ok;
}

/* ---- Where elements lie */

/* The layouts of a node's results are stored just before the node, so that graphs that are not
   eager do not pay for them. */
ir_node *eager_allocate(ir_graph *g, size_t size, int result_count) {
    op_layout *layouts = memory_new_small(g->arena.allocator,
                                          (size_t)result_count * sizeof *layouts + size, &g->error);
    if (!layouts) return NULL;
    ir_node *node = memset(layouts + result_count, 0, size);
    node->references = 1;
    node->next = g->fresh;
    return g->fresh = node;
}

static op_layout *layouts_of(ir_node *node) {
    return (op_layout *)(void *)node - node->result_count;
}

op_layout eager_layout(const ir_value *x) {
    if (x->is_strided) return layouts_of(x->node)[x - x->node->results];
    gy_shape shape = type_shape(&x->type);
    return dense_layout(&shape);
}

static void share(ir_value *y, shared_buffer *b, void *first, op_layout l) {
    op_layout dense = eager_layout(y);
    for (int i = 0; i < y->type.rank; i++)
        if (y->type.dims[i].n > 1 && l.strides[i] != dense.strides[i]) y->is_strided = true;
    y->buffer = buffer_retain(b);
    y->data = (char *)first + l.offset * gy_dtype_size(y->type.dtype);
    l.offset = 0;
    layouts_of(y->node)[y - y->node->results] = l;
}

shared_buffer *eager_buffer(ir_graph *g, int64_t bytes) {
    return buffer_new(g->arena.allocator, g->context ? g->context->spares : NULL, bytes, &g->error);
}

static bool allocate(ir_graph *g, ir_value *y) {
    y->buffer = eager_buffer(g, type_bytes(&y->type));
    if (!y->buffer) return false;
    y->data = y->buffer->data;
    if (y->type.depth) *(list **)y->data = NULL;
    return true;
}

static void move_to_own_buffer(ir_graph *g, ir_value *x) {
    shared_buffer *b = eager_buffer(g, type_bytes(&x->type));
    if (!b) return;
    fast_copy(g, x, b->data);
    buffer_release(x->buffer);
    x->buffer = b;
    x->data = b->data;
    x->is_strided = false;
}

gy_tensor eager_tensor(ir_graph *g, ir_value *x) {
    if (x->is_strided) move_to_own_buffer(g, x);
    return ir_tensor(x);
}

/* Whether the value would keep much more memory alive than it shows. */
static bool is_wasteful(const ir_value *x) { return type_bytes(&x->type) < x->buffer->bytes / 2; }

ir_value *eager_constant(ir_graph *g, const ir_type *type, shared_buffer *b, void *first,
                         op_layout layout) {
    ir_node *node = ir_node_new(g, &op_constant, NULL, NULL, 0, 1);
    if (!node) return &g->poison;
    node->results->type = *type;
    share(node->results, b, first, layout);
    return node->results;
}

/* A broadcast is written out, so that one that is too large for memory fails where it was made. The
   copy is a new value: x stays where it is, since the user may hold a pointer to its data. */
ir_value *eager_lasting(ir_graph *g, ir_value *x) {
    if (!x->buffer->is_fleeting && !is_wasteful(x) && type_bytes(&x->type) <= x->buffer->bytes)
        return x;
    ir_value *copy = eager_constant(g, &x->type, x->buffer, x->data, eager_layout(x));
    if (!ir_failed(g)) move_to_own_buffer(g, copy);
    return copy;
}

/* ---- Computing a node */

static bool passes_gradient(const ir_node *node) {
    bool may = node->op->vjp || node->op->dispose;
    for (int i = 0; may && i < node->result_count; i++)
        if (dtype_is_float(node->results[i].type.dtype)) return true;
    return false;
}

/* Makes y a view of x. A small view of a large buffer is copied so that the buffer can be freed,
   unless y passes a gradient: then it keeps its operand alive in any case. */
static void show(ir_graph *g, ir_value *y, const ir_value *x, op_layout l) {
    share(y, x->buffer, x->data, l);
    if (is_wasteful(y) && !passes_gradient(y->node)) move_to_own_buffer(g, y);
}

static void copy_data(ir_graph *g, ir_value *y, const void *source) {
    if (!allocate(g, y)) return;
    if (y->type.depth) *(list **)y->data = list_retain(*(list *const *)source);
    if (!y->type.depth && type_bytes(&y->type))
        memcpy(y->data, source, (size_t)type_bytes(&y->type));
}

static void compute_alias(ir_graph *g, ir_node *node) {
    for (int i = 0; i < node->result_count; i++) {
        const ir_value *x = node->operands[i];
        if (x->type.depth)
            copy_data(g, &node->results[i], x->data);
        else
            show(g, &node->results[i], x, eager_layout(x));
    }
}

/* Returns false to leave the node to the reference kernel, which reports a failed check or a size
   that is too large for memory. */
static bool compute_view(ir_graph *g, ir_node *node) {
    ir_value *x = node->operands[0], *y = node->results;
    if (!type_count(&y->type) || type_bytes(&y->type) > MEMORY_MOST_BYTES) return false;
    const gy_tensor in[] = {ir_tensor(x), ir_tensor(node->operands[node->operand_count - 1])};
    error e;
    error_clear(&e);
    const op_call call = {node, in, ir_tensor(y), .error = &e};
    op_layout l = eager_layout(x);
    if (node->op->check && !node->op->check(&call)) return false;
    if (!node->op->rearrange(&call, &l)) {
        eager_tensor(g, x);
        l = dense_layout(&call.out.shape);
    }
    if (!ir_failed(g)) show(g, y, x, l);
    return true;
}

static void compute_fast(ir_graph *g, const ir_node *node) {
    cpu_float_mode mode = enter_float_mode(g);
    fast_evaluate(g, node);
    cpu_set_float_mode(mode);
}

static void compute_plainly(ir_graph *g, const ir_node *node) {
    for (int i = 0; i < node->operand_count; i++)
        if (node->operands[i]->is_strided) move_to_own_buffer(g, node->operands[i]);
    if (ir_failed(g)) return;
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

static void compute(ir_graph *g, ir_node *node) {
    if (g->context && node->op->rearrange && compute_view(g, node)) return;
    for (int i = 0; i < node->result_count; i++)
        if (!allocate(g, &node->results[i])) return;
    if (fast_takes(g, node))
        compute_fast(g, node);
    else
        compute_plainly(g, node);
}

void eager_finish(ir_graph *g, ir_node *node, const void *constant) {
    if (node->op == &op_constant)
        copy_data(g, node->results, constant);
    else if (node->op->flags & OP_ALIAS)
        compute_alias(g, node);
    else
        compute(g, node);
    if (!passes_gradient(node) && !node->keeps_operands) node->operand_count = 0;
    for (int i = 0; i < node->operand_count; i++) ir_retain(g, node->operands[i]);
}

/* ---- Lifetimes */

ir_value *ir_retain(ir_graph *g, ir_value *x) {
    if (g->eager && x && x != &g->poison) x->node->references++;
    return x;
}

static void destroy(ir_graph *g, ir_node *node) {
    for (int i = 0; i < node->result_count; i++) {
        ir_value *y = &node->results[i];
        if (y->type.depth && y->data) list_release(g->lists, *(list **)y->data);
        buffer_release(y->buffer);
    }
    if (node->op->dispose) node->op->dispose(node->attrs.payload);
    memory_free(g->arena.allocator, layouts_of(node));
}

/* This does not recurse, because the chain of nodes of an unrolled loop is as long as the loop. */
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
