/* Branches. The first operand selects, the others are the parameters of each block. */
#include "random/operations.h"

static gy_value trace_branch(const closure *c, int branch, gy_value operand) {
    gy_value arguments[MAX_LIST] = {0};
    unpack(operand, arguments);
    return trace_block(c->in, c->s->blocks[branch], arguments);
}

#define BRANCH(number)                                                                             \
    static gy_value branch_##number(gy_trace *t, gy_value operand, void *user) {                   \
        (void)t;                                                                                   \
        return trace_branch(user, number, operand);                                                \
    }
BRANCH(0)
BRANCH(1)
BRANCH(2)
BRANCH(3)

static gy_value operand_of(const interpreter *in, const statement *s, const gy_value *x) {
    return gy_tuple(in->t, x + 1, s->in.count - 1);
}

TRACE(trace_cond) {
    return gy_cond(in->t, x[0], branch_0, branch_1, operand_of(in, s, x), &(closure){in, s});
}

TRACE(trace_cond_rows) {
    return gy_cond_rows(in->t, x[0], branch_0, branch_1, operand_of(in, s, x), &(closure){in, s});
}

/* A block after the first n is the fallback. The index may lie on either side of them. */
TRACE(trace_switch) {
    const gy_fn fns[MAX_BLOCKS] = {branch_0, branch_1, branch_2, branch_3};
    return gy_switch_case(in->t, gy_sub(x[0], gy_int(in->t, s->axis)), fns, s->n,
                          s->blocks[s->n] ? fns[s->n] : NULL, operand_of(in, s, x),
                          &(closure){in, s});
}

/* The results are like `models`. If `ragged`, each branch gives the first its own first size. */
static void add_blocks(generator *g, statement *s, int count, values models, bool ragged) {
    range sizes = {INT32_MAX, 0};
    for (int b = 0; b < count; b++) {
        scope outer = open_block(g, 0);
        for (int i = 1; i < s->in.count; i++)
            add_parameter(g, form_of(g, s->in.at[i]), size_of(g, s->in.at[i]));
        add_moves(g, between(g, 0, 3));
        for (int i = 0; i < models.count; i++) {
            form f = form_of(g, models.at[i]);
            if (ragged && i == 0) {
                f.dims[0] = between(g, 0, 3);
                sizes =
                    (range){(int)fmin(sizes.least, f.dims[0]), (int)fmax(sizes.most, f.dims[0])};
            }
            push(&g->scope.block->results, obtain_result(g, f));
        }
        s->blocks[b] = close_block(g, outer);
    }
    for (int i = 0; i < models.count; i++) {
        form f = form_of(g, models.at[i]);
        if (ragged && i == 0) f.dims[0] = new_symbol(g, sizes.least, sizes.most);
        push(&s->out, new_value(g, f, f.kind == INDEX ? INFINITY : TAME));
    }
}

static values pick_several(generator *g, int count) {
    values list = {0};
    while (list.count < count) push(&list, pick_portable(g));
    return list;
}

static void add_case(generator *g) {
    static const operation cond = {"cond", trace_cond}, switch_case = {"switch", trace_switch};
    if (!may_nest(g, 1)) return;
    bool is_cond = chance(g, 65);
    statement s = {is_cond ? &cond : &switch_case};
    int count = 2;
    if (is_cond) {
        push(&s.in, obtain(g, scalar_form(TRUTH)));
    } else {
        s.n = between(g, 1, MAX_BLOCKS - 1);
        s.axis = chance(g, 25);
        count = s.n + chance(g, 40);
        push(&s.in, index_below(g, scalar_form(INDEX), s.n, 1));
    }
    for (int i = between(g, 0, 2); i > 0; i--) push(&s.in, pick_portable(g));
    values models = pick_several(g, between(g, 1, 2));
    form first = form_of(g, models.at[0]);
    bool ragged = first.kind == REAL && first.rank && g->scope.view != ROW_VALUES && chance(g, 20);
    add_blocks(g, &s, count, models, ragged);
    append_control(g, s);
}

static void add_cond_rows(generator *g) {
    static const operation cond_rows = {"cond_rows", trace_cond_rows};
    int x = pick(g, REAL);
    form f = form_of(g, x);
    if (!f.rank || !may_nest(g, 2)) return;
    statement s = {&cond_rows, VALUES(obtain(g, FORM(TRUTH, f.dims[0])), x)};
    if (chance(g, 30)) push(&s.in, obtain(g, f));
    scope before = g->scope;
    g->scope.view = ROW_VALUES;
    g->scope.rows = f.dims[0];
    add_blocks(g, &s, 2, VALUES(x), false);
    g->scope = before;
    g->p->values[s.out.at[0]].by_row = before.view == ROW_VALUES;
    append(g, s);
}

const move branch_moves[] = {{add_case, 9, true}, {add_cond_rows, 3, true}, {0}};
