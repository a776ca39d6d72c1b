/* Turns an eager node into calls of the fast kernels. It chooses the kernel from the op's kind and
   name, and uses threads only where there is enough work to repay them. */
#include "ir/fast.h"

#include <string.h>

#include "backend/cpu/kernels/kernels.h"
#include "base/context.h"
#include "ir/eager.h"
#include "ir/sweep.h"

static pool *threads_of(const ir_graph *g) { return g->context ? g->context->pool : NULL; }

static const kernel_set *kernels_of(const ir_graph *g, const ir_value *x) {
    return kernels_for(g->context->isa, x->type.dtype);
}

static spaced spaced_as(const ir_value *x, void *first, op_layout layout) {
    spaced s = {first, gy_dtype_size(x->type.dtype)};
    memcpy(s.strides, layout.strides, sizeof s.strides);
    return s;
}

static spaced spaced_of(const ir_value *x) { return spaced_as(x, x->data, eager_layout(x)); }

void fast_copy(const ir_graph *g, const ir_value *x, void *to) {
    gy_shape shape = type_shape(&x->type);
    sweep_copy(&shape, spaced_as(x, to, dense_layout(&shape)), spaced_of(x), threads_of(g));
}

/* ---- Maps and joins */

static op_map map_kernel_of(const ir_graph *g, const ir_node *node) {
    const ir_value *typed = node->operands[node->operand_count - 1];
    const char *name = node->op->name;
    if (strcmp(name, "cast") == 0) {
        name = gy_dtype_size(typed->type.dtype) == 1 ? "from_u8" : "";
        typed = node->results;
    }
    const kernel_set *set = kernels_of(g, typed);
    op_map fast = set ? set->find_map(name) : NULL;
    return fast ? fast : op_map_of(node);
}

/* Runs a small map on dense operands as one call of its kernel, since cutting it into tiles would
   cost more than the work. Returns false for any other map. */
static bool map_at_once(const ir_graph *g, const ir_node *node) {
    int64_t count = type_count(&node->results->type);
    const void *in[3] = {0};
    for (int i = 0; i < node->operand_count; i++) {
        if (node->operands[i]->is_strided) return false;
        in[i] = node->operands[i]->data;
    }
    if (size_mul(count, node->op->cost) >= SWEEP_SHARED_WORK) return false;
    map_kernel_of(g, node)(count, node->results->data, in[0], in[1], in[2]);
    return true;
}

static void run_map(const ir_graph *g, const ir_node *node) {
    if (map_at_once(g, node)) return;
    gy_shape shape = type_shape(&node->results->type);
    spaced tensors[4] = {spaced_of(node->results)};
    for (int i = 0; i < node->operand_count; i++) tensors[i + 1] = spaced_of(node->operands[i]);
    sweep_map(map_kernel_of(g, node), node->op->cost, &shape, tensors, node->operand_count + 1,
              threads_of(g));
}

static void run_join(const ir_graph *g, const ir_node *node) {
    spaced to = spaced_of(node->results);
    for (int i = 0, axis = node->attrs.axis; i < node->operand_count; i++) {
        gy_shape shape = type_shape(&node->operands[i]->type);
        sweep_copy(&shape, to, spaced_of(node->operands[i]), threads_of(g));
        to.first += shape.dims[axis] * to.strides[axis] * to.element_size;
    }
}

/* ---- Folds */

typedef struct fold_job {
    reduce_kernel kernel;
    int64_t outer, n, inner, element_size;
    char *out;
    const char *in;
    int parts;
} fold_job;

static reduce_kernel fold_kernel_of(const ir_graph *g, const ir_node *node) {
    const kernel_set *set = kernels_of(g, node->results);
    return set ? set->find_reduce(node->op->name) : NULL;
}

static void fold_part(void *job, int part, int worker) {
    (void)worker;
    const fold_job *j = job;
    int64_t first = j->outer * part / j->parts, end = j->outer * (part + 1) / j->parts;
    int64_t skipped = first * j->inner * j->element_size;
    j->kernel(end - first, j->n, j->inner, j->out + skipped, j->in + skipped * j->n);
}

static void run_fold(ir_graph *g, const ir_node *node) {
    gy_tensor x = eager_tensor(g, node->operands[0]);
    if (ir_failed(g)) return;
    int from = node->attrs.axis, to = from + node->attrs.span;
    fold_job j = {.kernel = fold_kernel_of(g, node),
                  .outer = shape_product(&x.shape, 0, from),
                  .n = shape_product(&x.shape, from, to),
                  .inner = shape_product(&x.shape, to, x.shape.rank),
                  .element_size = gy_dtype_size(x.dtype),
                  .out = node->results->data,
                  .in = x.data,
                  .parts = 1};
    if (tensor_count(&x) >= SWEEP_SHARED_WORK)
        j.parts = (int)size_min(pool_threads(threads_of(g)), j.outer);
    pool_run(j.parts > 1 ? threads_of(g) : NULL, j.parts, fold_part, &j);
}

/* ---- Products */

typedef struct product_job {
    const kernel_set *kernels;
    gy_shape shape; /* of the result */
    int64_t k, count;
    spaced a, b, c;
    char *scratch;
    pool *threads; /* for each product to use */
    int parts;
} product_job;

static matrix matrix_at(const gy_shape *shape, const spaced *x, int64_t number) {
    int64_t at = 0;
    for (int64_t axis = shape->rank - 3; axis >= 0; number /= shape->dims[axis--])
        at += number % shape->dims[axis] * x->strides[axis];
    return (matrix){x->first + at * x->element_size, x->strides[shape->rank - 2],
                    x->strides[shape->rank - 1]};
}

static void multiply_part(void *job, int part, int worker) {
    const product_job *j = job;
    const gy_shape *shape = &j->shape;
    int64_t m = shape->dims[shape->rank - 2], n = shape->dims[shape->rank - 1];
    for (int64_t i = j->count * part / j->parts; i < j->count * (part + 1) / j->parts; i++) {
        gemm product = {m,
                        n,
                        j->k,
                        matrix_at(shape, &j->a, i),
                        matrix_at(shape, &j->b, i),
                        .c = (void *)matrix_at(shape, &j->c, i).data,
                        .c_row_stride = n};
        j->kernels->multiply(&product, j->scratch + (size_t)worker * GEMM_SCRATCH_BYTES,
                             j->threads);
    }
}

/* Threads take whole products if there are enough to go round, and otherwise share each one. */
static void run_product(ir_graph *g, const ir_node *node) {
    const ir_value *a = node->operands[0], *y = node->results;
    product_job j = {.kernels = kernels_of(g, y),
                     .shape = type_shape(&y->type),
                     .k = a->type.dims[a->type.rank - 1].n,
                     .a = spaced_of(a),
                     .b = spaced_of(node->operands[1]),
                     .c = spaced_of(y)};
    j.count = shape_product(&j.shape, 0, j.shape.rank - 2);
    pool *threads = size_mul(type_count(&y->type), j.k) >= SWEEP_SHARED_WORK ? threads_of(g) : NULL;
    int64_t workers = pool_threads(threads);
    bool takes_whole = j.count % workers == 0 || j.count >= 4 * workers;
    j.parts = takes_whole ? (int)workers : 1;
    j.threads = takes_whole ? NULL : threads;

    shared_buffer *scratch = eager_buffer(g, workers * GEMM_SCRATCH_BYTES);
    if (!scratch) return;
    j.scratch = scratch->data;
    pool_run(takes_whole ? threads : NULL, j.parts, multiply_part, &j);
    buffer_release(scratch);
}

/* A map of scalars is left to the reference kernel, which is the quicker on one element. */
bool fast_takes(const ir_graph *g, const ir_node *node) {
    if (!g->context || node->result_count != 1 || node->op->check) return false;
    const ir_value *y = node->results;
    if (!y->type.rank || !type_count(&y->type)) return false;
    switch (node->op->kind) {
    case KIND_MAP:
    case KIND_JOIN: return true;
    case KIND_FOLD: return fold_kernel_of(g, node) != NULL;
    case KIND_PRODUCT: return node->operand_count == 2 && kernels_of(g, y) != NULL;
    default: return false;
    }
}

void fast_evaluate(ir_graph *g, const ir_node *node) {
    switch (node->op->kind) {
    case KIND_MAP: run_map(g, node); break;
    case KIND_JOIN: run_join(g, node); break;
    case KIND_FOLD: run_fold(g, node); break;
    default: run_product(g, node);
    }
}
