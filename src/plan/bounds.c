/* How large a size can get, by interval arithmetic over the IR: what `gy_run_reserve` relies on. */
#include "plan/bounds.h"

typedef struct interval interval;

enum { MAX_DEPTH = 64 };

static const interval anything = {INT64_MIN, INT64_MAX, true};

static interval between(int64_t low, int64_t high) { return (interval){low, high, true}; }
static interval either(interval a, interval b) {
    return between(size_min(a.low, b.low), size_max(a.high, b.high));
}

static interval sum(interval a, interval b) {
    interval s = anything;
    bool fits = !__builtin_add_overflow(a.low, b.low, &s.low) &&
                !__builtin_add_overflow(a.high, b.high, &s.high);
    return fits ? s : anything;
}

static interval interval_of(planner *p, const ir_value *x, int depth);

static int64_t most_trips(planner *p, const ir_control *loop, int depth) {
    return loop->limit ? size_max(interval_of(p, loop->limit, depth).high, 0) : INT64_MAX;
}

static interval of_source(const ir_value *x) {
    const host_source *source = x->node->attrs.payload;
    const ir_value *size = x->node->results;
    for (int i = 0; i < source->count; i++) {
        const struct host_tensor *t = &source->tensors[i];
        for (int axis = 0; axis < t->shape.rank; axis++)
            if (t->shape.dims[axis] == GY_ANY && size++ == x)
                return between(0, source_bound(t, axis));
    }
    return anything;
}

/* A carry that only grows by a bounded step, or to a bounded level, is bounded too. */
static interval of_carry(planner *p, const ir_port *port, int depth) {
    const ir_value *next = port->yields[0];
    interval first = interval_of(p, port->init, depth);
    bool adds = ir_is(next, &op_add) || ir_is(next, &op_size_add);
    for (int i = 0; i < 2 && (adds || ir_is(next, &op_maximum)); i++) {
        if (ir_operand(next, i) != port->param) continue;
        interval rise = interval_of(p, ir_operand(next, 1 - i), depth);
        if (!adds) return between(first.low, size_max(first.high, rise.high));
        if (rise.low < 0 || first.low < 0) return anything;
        int64_t growth = size_mul(rise.high, most_trips(p, port->param->node->control, depth));
        return between(first.low, size_add(first.high, growth));
    }
    return either(first, interval_of(p, next, depth));
}

static interval of_control(planner *p, const ir_value *x, int depth) {
    const ir_control *c = x->node->control;
    if (control_is_parts(c) && !x->port) {
        int64_t rows = size_max(interval_of(p, c->parts.count, depth).high, 0);
        return between(0, x == c->parts.size ? size_min(rows, c->parts.most) : rows);
    }
    if (!x->port) return between(0, most_trips(p, c, depth));
    if (x->port->kind == PORT_CARRY) return of_carry(p, x->port, depth);
    if (x->port->kind == PORT_SCAN) return interval_of(p, x->port->init, depth);
    interval all = interval_of(p, x->port->yields[0], depth);
    for (int b = 1; b < c->region_count; b++)
        all = either(all, interval_of(p, x->port->yields[b], depth));
    return all;
}

static interval of_op(planner *p, const ir_node *node, int depth) {
    const op_def *op = node->op;
    if (!node->operand_count) return anything;
    if (op == &op_list_size && node->attrs.flag) /* it is given a size with the same bound */
        return between(0, interval_of(p, node->operands[2], depth).high);
    int first = op == &op_where, second = node->operand_count > 1 ? first + 1 : first;
    interval a = interval_of(p, node->operands[first], depth),
             b = interval_of(p, node->operands[second], depth);
    bool positive = a.low >= 0 && b.low >= 0;
    if (op_is_view(op) || op == &op_casts[GY_I64] || op->kind == KIND_GATHER) return a;
    if (op == &op_as_size) return between(0, size_min(size_max(a.high, 0), node->attrs.n));
    if (op == &op_where || (op->kind == KIND_JOIN && node->operand_count <= 2)) return either(a, b);
    if (op == &op_add) return sum(a, b);
    if (op == &op_sub && b.low > INT64_MIN) return sum(a, between(-b.high, -b.low));
    if (op == &op_size_add) return between(0, size_add(size_max(a.high, 0), size_max(b.high, 0)));
    if (op == &op_size_mul) return between(0, size_mul(size_max(a.high, 0), size_max(b.high, 0)));
    if (op == &op_mul && positive && size_mul(a.high, b.high) < INT64_MAX)
        return between(0, a.high * b.high);
    if (op == &op_minimum) return between(size_min(a.low, b.low), size_min(a.high, b.high));
    if (op == &op_maximum) return between(size_max(a.low, b.low), size_max(a.high, b.high));
    if (op == &op_floor_div && positive)
        return between(b.low ? a.low / b.high : 0,
                       a.high == INT64_MAX ? a.high : a.high / size_max(b.low, 1));
    if (op == &op_floor_div && b.low > 0) return either(a, between(0, 0));
    if (op == &op_neg && a.low > INT64_MIN) return between(-a.high, -a.low);
    if (op == &op_mod && b.low >= 0) return between(0, b.high);
    if (op == &op_reduce_max ||
        op == &op_reduce_min) /* of nothing, each gives the type's far end */
        return op == &op_reduce_max ? between(INT64_MIN, a.high) : between(a.low, INT64_MAX);
    return anything;
}

static interval interval_of(planner *p, const ir_value *x, int depth) {
    if (x->type.depth || dtype_is_float(x->type.dtype) || depth == MAX_DEPTH) return anything;
    if (x->type.dtype == GY_BOOL || x->type.dtype == GY_U8)
        return between(0, x->type.dtype == GY_U8 ? UINT8_MAX : 1);
    if (x->data && !x->type.rank) {
        int64_t n = x->type.dtype == GY_I64 ? *(const int64_t *)x->data : *(const int32_t *)x->data;
        return between(n, n);
    }
    interval *known = &fact_of(p, x)->interval;
    if (known->known) return *known;
    *known = anything; /* for a carry that depends on itself */
    if (x->node->control)
        *known = of_control(p, x, depth + 1);
    else if (x->node->op->flags & OP_ARRIVES)
        *known = of_source(x);
    else
        *known = of_op(p, x->node, depth + 1);
    return *known;
}

static int64_t bound_of(planner *p, const ir_value *size) {
    return size_max(interval_of(p, size, 0).high, 0);
}

int64_t bound_of_count(planner *p, const ir_type *type) {
    int64_t count = 1;
    for (int i = 0; i < type->rank; i++)
        count = size_mul(count, type->dims[i].of ? bound_of(p, type->dims[i].of) : type->dims[i].n);
    return count;
}

int64_t bound_of_bytes(planner *p, const ir_type *type) {
    return size_mul(bound_of_count(p, type), gy_dtype_size(type->dtype));
}

int64_t bound_of_runs(planner *p) {
    int64_t runs = 1;
    FOR_EACH (const task *, loop, p->loops) {
        const ir_control *c = (*loop)->node->control;
        if (!c->first_step) runs = size_mul(runs, most_trips(p, c, 0));
    }
    return runs;
}

static bool carries_list(const ir_control *loop) {
    FOR_EACH (ir_port *, port, loop->ports)
        if (port_inner_value(*port)->type.depth) return true;
    return false;
}

/* A list outlasts its trip only in a carry. See `ir_list_overwrite` for the attributes. */
int64_t bound_of_live_writes(planner *p, const ir_node *node) {
    int promised = node->attrs.span;
    int64_t writes = 1;
    if (promised) writes = node->attrs.n;
    if (promised && node->op == &op_list_set) {
        int64_t last = bound_of(p, node->operands[1]);
        writes = last == INT64_MAX ? last : size_min(writes, last + 1);
    }
    for (int i = 0; i < p->loops.count - promised; i++) {
        const ir_control *c = p->loops.at[i]->node->control;
        if (!c->first_step && carries_list(c)) writes = size_mul(writes, most_trips(p, c, 0));
    }
    return writes;
}

/* ---- What to tell the user to bound */

static bool is_open(planner *p, const ir_value *size) {
    return size && size->type.dtype == GY_I64 && bound_of(p, size) == INT64_MAX;
}

static const ir_node *opener_of(planner *p, const ir_value *size, int depth);

/* A loop or a `dim_from` is itself to blame, unless its number comes from an open size. */
static const ir_node *blame(planner *p, const ir_node *node, const ir_value *number, int depth) {
    const ir_node *earlier = opener_of(p, number, depth + 1);
    return earlier ? earlier : node;
}

/* Follows a size without a bound back to the input, loop or `dim_from` that it comes from. NULL if
   it is bounded, or comes from the elements of a tensor. */
static const ir_node *opener_of(planner *p, const ir_value *size, int depth) {
    if (depth == MAX_DEPTH || !is_open(p, size)) return NULL;
    const ir_node *node = size->node;
    const ir_control *c = node->control;
    if (c) return blame(p, node, control_is_parts(c) ? c->parts.count : c->limit, depth);
    if (node->op == &op_as_size) return blame(p, node, node->operands[0], depth);
    if (node->op->flags & OP_ARRIVES) return of_source(size).low == 0 ? node : NULL;
    for (int i = 0; i < node->operand_count; i++) /* one path is enough, and keeps this linear */
        if (is_open(p, node->operands[i])) return opener_of(p, node->operands[i], depth + 1);
    return NULL;
}

static const ir_value *open_size_of(planner *p, const ir_type *type) {
    for (int i = 0; i < type->rank; i++)
        if (is_open(p, type->dims[i].of)) return type->dims[i].of;
    return NULL;
}

/* Why the memory for a node has no bound: one of its sizes has none, or a loop around it. */
static const ir_node *cause_for(planner *p, const ir_node *node) {
    const ir_value *size = NULL;
    for (int i = 0; !size && i < node->result_count; i++)
        size = open_size_of(p, &node->results[i].type);
    for (int i = 0; !size && i < node->operand_count; i++)
        size = open_size_of(p, &node->operands[i]->type);
    const ir_control *own = node->control;
    for (int i = 0; !size && own && i < own->ports.count; i++)
        size = own->ports.at[i]->result ? open_size_of(p, &own->ports.at[i]->result->type) : NULL;
    if (!size && own) size = control_is_parts(own) ? own->parts.count : own->limit;
    if (is_open(p, size)) return blame(p, node, size, 0);
    FOR_EACH (const task *, loop, p->loops) {
        const ir_control *c = (*loop)->node->control;
        if (!c->first_step && most_trips(p, c, 0) == INT64_MAX)
            return blame(p, (*loop)->node, c->limit, 0);
    }
    return node;
}

int64_t bound_needed(planner *p, int64_t bound) {
    if (bound == INT64_MAX && !p->plan->unbounded) p->plan->unbounded = cause_for(p, p->task->node);
    return bound;
}

bool plan_is_bounded(const plan *p, error *e) {
    const ir_node *cause = p->unbounded;
    if (!cause) return true;
    const host_source *source = cause->op == &op_input ? cause->attrs.payload : NULL;
    if (source)
        error_set(e, GY_INVALID,
                  "there is no bound on the memory, since an open size of the input \"%s\" has "
                  "none: give that input `bounds`",
                  source->name);
    else
        error_set(e, GY_INVALID, "%s has no bound on its memory: give %s", cause->origin.subject,
                  ir_is_loop(cause)          ? "it a constant limit on its trips"
                  : cause->op == &op_as_size ? "it a bound on the size"
                                             : "bounds to inputs and to dim_from, and a limit to "
                                               "each loop");
    error_name_scope(e, cause->origin.scope);
    return false;
}
