/* Arithmetic on sizes. No size is ever negative, not even ahead of a check that is going to fail:
   sums and products saturate, and anything else passes through `as_size`. */
#include <inttypes.h>

#include "ops/kernel.h"

MAP(size_add, i64, i64, size_add(a, b))
const op_def op_size_add = {"size_add", MAPS(SIZES, size_add, CHEAP)};

MAP(size_mul, i64, i64, size_mul(a, b))
const op_def op_size_mul = {"size_mul", MAPS(SIZES, size_mul, CHEAP)};

#if EXPORTABLE
static bool check_size(int64_t n, int64_t bound, error *e) {
    if (n < 0) return error_set(e, GY_OUT_OF_RANGE, "a size cannot be %" PRId64, n);
    return n <= bound ||
           error_set(e, GY_OUT_OF_RANGE, "size %" PRId64 " is above its bound %" PRId64, n, bound);
}

static bool as_size_check(const op_call *c) {
    return check_size(tensor_int(c->in), c->node->attrs.n, c->error);
}

static bool as_size_eval(const op_call *c) {
    *(int64_t *)c->out.data = tensor_int(c->in);
    return true;
}
#endif

const op_def op_as_size = {"as_size", OP_CHECK(as_size_check), OP_EVAL(as_size_eval)};

ir_dim dim_from(ir_graph *g, ir_value *n, int64_t bound) {
    error e = {0};
    if (n->data && !g->eager && !ir_failed(g) && !check_size(*(const int64_t *)n->data, bound, &e))
        return ir_dim_of(ir_fail_with(g, e.status, "%s", e.message));
    return ir_dim_of(IR_EMIT(g, &op_as_size, ATTRS(.n = bound), &n->type, n));
}

static ir_dim combine(ir_graph *g, const op_def *op, ir_dim a, ir_dim b) {
    if (dim_same(dim_preferred(a, b), b))
        return ir_dim_of(ir_binary(g, op, ir_dim_value(g, a), ir_dim_value(g, b)));
    return combine(g, op, b, a);
}

ir_dim dim_add(ir_graph *g, ir_dim a, ir_dim b) {
    if (!a.of && !b.of) return dim_fixed(size_add(a.n, b.n));
    return dim_is(a, 0) ? b : dim_is(b, 0) ? a : combine(g, &op_size_add, a, b);
}

ir_dim dim_mul(ir_graph *g, ir_dim a, ir_dim b) {
    if ((!a.of && !b.of) || dim_is(a, 0) || dim_is(b, 0)) return dim_fixed(size_mul(a.n, b.n));
    return dim_is(a, 1) ? b : dim_is(b, 1) ? a : combine(g, &op_size_mul, a, b);
}

ir_dim dim_product(ir_graph *g, const ir_type *type, int from, int to) {
    ir_dim product = dim_fixed(1);
    for (int i = from; i < to; i++) product = dim_mul(g, product, type->dims[i]);
    return product;
}

ir_dim dim_preferred(ir_dim a, ir_dim b) {
    if (!a.of || !b.of) return a.of ? b : a;
    int deeper = a.of->region && b.of->region ? a.of->region->depth - b.of->region->depth : 0;
    return deeper > 0 || (deeper == 0 && a.of->id > b.of->id) ? b : a;
}

/* A count of elements, as a constant times run-time sizes. */
enum { MAX_FACTORS = 4 * GY_MAX_RANK };

typedef struct factors {
    int64_t constant;
    int count;
    ir_value *sizes[MAX_FACTORS];
} factors;

static void add_factor(factors *f, ir_dim dim, int depth) {
    if (!dim.of) {
        f->constant = size_mul(f->constant, dim.n);
    } else if (depth < 2 && ir_is(dim.of, &op_size_mul)) {
        for (int i = 0; i < 2; i++) add_factor(f, ir_dim_of(ir_operand(dim.of, i)), depth + 1);
    } else {
        f->sizes[f->count++] = dim.of;
    }
}

static factors factors_of(const ir_type *type) {
    factors f = {.constant = 1};
    for (int i = 0; i < type->rank; i++) add_factor(&f, type->dims[i], 0);
    return f;
}

/* Takes the sizes of `part` out of `whole`; false if one is not there. */
static bool cancel(factors *whole, const factors *part) {
    for (int i = 0; i < part->count; i++) {
        int at = 0;
        while (at < whole->count && whole->sizes[at] != part->sizes[i]) at++;
        if (at == whole->count) return false;
        whole->sizes[at] = whole->sizes[--whole->count];
    }
    return true;
}

bool same_count(const ir_type *a, const ir_type *b) {
    factors x = factors_of(a), y = factors_of(b);
    if (x.constant != y.constant) return false;
    return x.constant == 0 || (x.count == y.count && cancel(&x, &y));
}

bool dim_divides(ir_dim part, ir_dim whole) {
    factors p = factors_of(&(ir_type){.rank = 1, .dims = {part}});
    factors w = factors_of(&(ir_type){.rank = 1, .dims = {whole}});
    return dim_same(part, whole) || (p.constant && w.constant % p.constant == 0 && cancel(&w, &p));
}

ir_dim dim_quotient(ir_graph *g, const ir_type *whole, const ir_type *part) {
    factors w = factors_of(whole), p = factors_of(part);
    if (p.constant && w.constant % p.constant == 0 && cancel(&w, &p)) {
        ir_dim quotient = dim_fixed(w.constant / p.constant);
        for (int i = 0; i < w.count; i++) quotient = dim_mul(g, quotient, ir_dim_of(w.sizes[i]));
        return quotient;
    }
    ir_value *all = ir_dim_value(g, dim_product(g, whole, 0, whole->rank));
    return ir_dim_of(ir_floor_div(g, all, ir_dim_value(g, dim_product(g, part, 0, part->rank))));
}
