/* Turns a body into machine code, a node at a time. Calls that are seldom made go behind the
   routine, so that its usual path has no taken branch. */
#include <stddef.h>

#include "backend/cpu/emitter/registers.h"
#include "backend/cpu/kernels/kernels.h"

typedef struct forward_jump {
    int branch, label;
} forward_jump;

/* A call, with the registers that it found. */
typedef struct detour {
    const body_node *call;
    int in[2], to;
    int branch, way_back;
} detour;

typedef struct encoder {
    allocator a;
    code *c;
    const target *t;
    performer perform;
    int *labels; /* the last is the routine's exit */
    VEC(forward_jump) jumps;
    VEC(detour) detours;
} encoder;

static int here(const encoder *e) { return e->c->bytes.count; }

static void jump_to(encoder *e, relation when, int label) {
    int branch = e->t->branch(e->c, when);
    VEC_PUSH(e->a.body->arena, e->jumps, (forward_jump){branch, label});
}

static void aim(encoder *e, int branch, int destination) {
    if (!body_failed(e->a.body)) e->t->aim(e->c, branch, destination);
}

/* The second operand of integer arithmetic need not be in a register. */
static location second_integer(encoder *e, ref x) {
    int64_t n;
    return is_constant(e->a.body, x, &n) ? immediate(n) : in_register(use(&e->a, x));
}

static void compare(encoder *e, const body_node *n) {
    if (n->relation == ALWAYS || n->relation == NEVER) return;
    int left = use(&e->a, n->in[0]);
    e->t->compare(e->c, left, second_integer(e, n->in[1]));
}

static location address_of(encoder *e, const body_node *n) {
    location at = in_memory(use(&e->a, n->in[0]), n->n);
    if (n->in[1]) at.index = use(&e->a, n->in[1]);
    return at;
}

/* ---- Values */

static bool appears_once(const body_node *n, ref x) {
    return (n->in[0] == x) + (n->in[1] == x) + (n->in[2] == x) == 1;
}

/* Whether the next node alone reads the load, and can do that from memory. */
static bool is_absorbed(const encoder *e, ref load) {
    const body_node *user = node_at(&e->a, e->a.at + 1);
    if (e->a.lives.of[load].use_count != 1 || user->op < P_ADD || user->op > P_CONVERT)
        return false;
    if (user->op != P_SPLAT && bytes_of(form_of(e->a.body, load)) < 16) return false;
    unsigned may = e->t->reads_memory(user);
    for (int i = 0; i < 3; i++)
        if (user->in[i] == load) return may >> i & 1;
    return false;
}

/* `absorbed` is a load whose operand is `from`, or 0. */
static void compute(encoder *e, ref x, ref absorbed, location from) {
    allocator *a = &e->a;
    const body_node *n = &a->body->nodes.at[x];
    unsigned may_be_in_memory = absorbed ? 0 : e->t->reads_memory(n);
    for (int i = 2; i >= 0 && may_be_in_memory; i--) {
        if (!(may_be_in_memory >> i & 1) || !appears_once(n, n->in[i]) ||
            !stays_in_memory(a, n->in[i]))
            continue;
        from = whereabouts(a, absorbed = n->in[i]);
        break;
    }
    location in[3] = {0};
    ref heir = 0; /* the last operand that ends here, which for a multiply-add is best the sum */
    for (int i = 0; i < 3 && n->in[i]; i++) { /* those that have registers must not lose them */
        if (n->in[i] != absorbed && a->homes[n->in[i]].reg != NO_REGISTER) use(a, n->in[i]);
    }
    for (int i = 0; i < 3 && n->in[i]; i++) {
        bool is_second_integer = i == 1 && !n->form.lanes && !n->in[2];
        in[i] = n->in[i] == absorbed ? from
                : is_second_integer  ? second_integer(e, n->in[i])
                                     : in_register(use(a, n->in[i]));
        bool ends = in[i].kind == IN_REGISTER && a->lives.of[n->in[i]].end == a->at;
        if (ends && (!heir || i == 2)) heir = n->in[i];
    }
    e->t->compute(e->c, n, give_register(a, x, heir), in);
}

static void load_value(encoder *e, ref x) {
    allocator *a = &e->a;
    location from = address_of(e, node_at(a, a->at));
    if (is_absorbed(e, x)) {
        move_on(a);
        compute(e, a->lives.order.at[a->at], x, from);
    } else {
        e->t->load(e->c, form_of(a->body, x), give_register(a, x, 0), from);
    }
}

static void move_value(encoder *e, ref x, ref from) {
    form f = form_of(e->a.body, x);
    location source = in_register(use(&e->a, from));
    int to = give_register(&e->a, x, from);
    if (to != source.reg) e->t->load(e->c, f.lanes ? f : INTEGER, to, source);
}

/* ---- Calls */

static const void *call_kernel(frame *f, map_kernel kernel) {
    kernel(f->lanes, f->y, f->a, f->b, f->a);
    return NULL;
}

static void write_call(encoder *e, const detour *d, bool preserves) {
    const target *t = e->t;
    const body_node *n = d->call;
    if (n->op == P_CALL) {
        t->call(e->c, (uintptr_t)e->perform, n->n, preserves);
        t->compare(e->c, t->result, immediate(0));
        jump_to(e, IS_UNEQUAL, e->a.body->label_count);
        return;
    }
    int base = t->arguments[1];
    for (int i = 0; i < 2; i++) {
        form f = form_of(e->a.body, n->in[i]);
        t->store(e->c, f.lanes ? f : INTEGER,
                 in_memory(base, i ? offsetof(frame, b) : offsetof(frame, a)), d->in[i]);
    }
    t->load(e->c, INTEGER, t->result, immediate(size_max(n->form.lanes, 1)));
    t->store(e->c, INTEGER, in_memory(base, offsetof(frame, lanes)), t->result);
    t->call(e->c, (uintptr_t)call_kernel, n->n, true);
    t->load(e->c, n->form, d->to, in_memory(base, offsetof(frame, y)));
}

static void put_off(encoder *e, detour d, relation when) {
    d.branch = e->t->branch(e->c, when);
    d.way_back = here(e);
    VEC_PUSH(e->a.body->arena, e->detours, d);
}

/* The detour still reads the operands, so the usual value may be moved to its register only once
   that is not taken. */
static void apply_kernel(encoder *e, ref x, const body_node *n) {
    allocator *a = &e->a;
    detour d = {n, {use(a, n->in[0])}};
    d.in[1] = use(a, n->in[1]);
    if (!n->in[3]) {
        d.to = give_register(a, x, 0);
        write_call(e, &d, true);
        return;
    }
    int usual = use(a, n->in[2]), unusual = use(a, n->in[3]);
    d.to = give_register(a, x, n->in[2]);
    e->t->compare(e->c, unusual, immediate(0));
    d.branch = e->t->branch(e->c, IS_UNEQUAL);
    if (d.to != usual)
        e->t->load(e->c, n->form.lanes ? n->form : INTEGER, d.to, in_register(usual));
    d.way_back = here(e);
    VEC_PUSH(a->body->arena, e->detours, d);
}

/* ---- Control */

static void encode_up_to(encoder *e, primitive end);

static void encode_loop(encoder *e) {
    allocator *a = &e->a;
    const loop_head *outer = a->loop;
    const body_node *n = node_at(a, a->at);
    loop_head head;
    plan_loop(a, &head);
    compare(e, n);
    arrive(a, &head, true);
    int skip = n->relation == ALWAYS ? 0 : e->t->branch(e->c, opposite(n->relation)), top = here(e);
    a->loop = &head;
    move_on(a);
    encode_up_to(e, P_REPEAT);

    n = node_at(a, a->at);
    compare(e, n);
    arrive(a, &head, false);
    if (n->relation != NEVER) aim(e, e->t->branch(e->c, n->relation), top);
    if (skip) aim(e, skip, here(e));
    a->loop = outer;
}

static void encode_effect(encoder *e, const body_node *n) {
    if (n->op == P_STORE) {
        location to = address_of(e, n);
        e->t->store(e->c, n->form, to, use(&e->a, n->in[2]));
    } else if (n->op == P_LOOP) {
        encode_loop(e);
    } else if (n->op == P_LABEL) {
        vacate(&e->a);
        e->labels[n->n] = here(e);
    } else if (n->op == P_JUMP) {
        compare(e, n);
        jump_to(e, n->relation, (int)n->n);
    } else if (n->relation == ALWAYS) {
        vacate(&e->a);
        write_call(e, &(detour){n}, false);
    } else {
        compare(e, n);
        put_off(e, (detour){n}, n->relation);
    }
}

static void encode_up_to(encoder *e, primitive end) {
    allocator *a = &e->a;
    for (const body_node *n; (n = node_at(a, a->at))->op != end; move_on(a)) {
        ref x = a->lives.order.at[a->at];
        if (n->op == P_LOAD)
            load_value(e, x);
        else if (n->op == P_MOVE)
            move_value(e, x, n->in[0]);
        else if (n->op == P_KERNEL)
            apply_kernel(e, x, n);
        else if (n->op >= P_STORE)
            encode_effect(e, n);
        else if (n->op != P_CARRY)
            compute(e, x, 0, (location){0});
    }
}

int encode(code *c, const target *t, const body *b, performer perform, int64_t *frame_bytes) {
    encoder e = {.c = c, .t = t, .perform = perform};
    e.labels = ARENA_NEW(b->arena, int, b->label_count + 1);
    if (body_failed(b) || !allocator_init(&e.a, c, t, b)) return 0;
    int start = here(&e);
    t->enter(c);
    encode_up_to(&e, P_RETURN);
    t->load(c, INTEGER, t->result, immediate(0));
    e.labels[b->label_count] = here(&e);
    t->leave(c);
    FOR_EACH (detour, d, e.detours) {
        aim(&e, d->branch, here(&e));
        write_call(&e, d, true);
        aim(&e, t->branch(c, ALWAYS), d->way_back);
    }
    FOR_EACH (forward_jump, j, e.jumps) aim(&e, j->branch, e.labels[j->label]);
    *frame_bytes = size_max(*frame_bytes, size_aligned(e.a.frame_bytes));
    return start;
}
