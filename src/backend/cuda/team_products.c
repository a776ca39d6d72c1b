/* Products, as calls of the runtime. That shares out the last two axes of a batch, and loops here
   walk any others.

   The products are Gyre's own because cuBLAS cannot run while the kernel holds the GPU. Calling it
   would mean cutting each step into several kernels, for at most 1.3 times the speed of the largest
   products. */
#include "backend/cuda/writer.h"

enum { OWN_AXES = 4 };

static const char *last_four(c_writer *e, const int *slots, int rank, const char *absent) {
    const char *joined = "";
    for (int i = rank - OWN_AXES; i < rank; i++)
        joined = spell(e->arena, "%s%s%s", joined, *joined ? ", " : "",
                       i < 0 ? absent : get_int(e, slots[i]));
    return joined;
}

static const char *matrices_of(c_writer *e, const product_work *w, const strided *at) {
    if (!at) return "{NULL}";
    const char *start = pointer_to_copy(e, w->dtype, at->base, at->offset);
    return spell(e->arena, "{(char *)(%s + %s), %s}", start,
                 index_in(e, w->dims, w->rank - OWN_AXES, at->strides),
                 last_four(e, at->strides, w->rank, "0"));
}

static const char *keeping_of(kernel_writer *k, const step *s) {
    const kept_layout *h = &k->kept[s->number];
    return spell(k->e.arena, "(LITERAL(keeping){%d, %d, %d, %d, %d})", h->offset, h->k, h->share,
                 h->rows, h->blocks);
}

static bool is_open(const plan *p, const product_work *w) {
    bool found = !plan_knows(p, w->k);
    for (int i = 0; i < w->rank; i++) found = found || !plan_knows(p, w->dims[i]);
    return found;
}

/* Tiles repay their setting up only where each element is read several times. */
static bool is_thin(const kernel_writer *k, const product_work *w) {
    enum { FEW = 8, LITTLE_WORK = 128 }; /* the second is for each thread of a lone block */
    const plan *p = k->e.plan;
    int64_t terms = elements_in(p, &w->k, 1, 0);
    return elements_in(p, &w->dims[w->rank - 2], 1, 0) < FEW ||
           elements_in(p, &w->dims[w->rank - 1], 1, 0) < FEW || terms < FEW ||
           size_mul(elements_in(p, w->dims, w->rank, 0), terms) <=
               (int64_t)LITTLE_WORK * k->device->threads * size_max(k->scope.blocks / 4, 1);
}

/* A large tile of f64 would not fit the registers. */
static bool may_be_large(const kernel_writer *k, const product_work *w) {
    const plan *p = k->e.plan;
    int least = k->device->threads;
    return w->dtype == GY_F32 && elements_in(p, &w->dims[w->rank - 2], 1, 0) >= least &&
           elements_in(p, &w->dims[w->rank - 1], 1, 0) >= least &&
           elements_in(p, &w->k, 1, 0) >= least / 2;
}

void write_team_product(kernel_writer *k, const step *s) {
    c_writer *e = &k->e;
    source *out = &e->body;
    const product_work *w = s->product;
    const char *team = k->scope.team, *type = c_type(w->dtype), *fields[4];
    int walks = (int)size_max(w->rank - OWN_AXES, 0);
    for (int i = 0; i < walks; i++)
        say(out, "for (int64_t i%d = 0; i%d < %s; i%d++) {", i, i, get_int(e, w->dims[i]), i);
    say(out, "{");
    const strided *operands[] = {&w->a, &w->b, w->has_addend ? &w->addend : NULL, &w->c};
    for (int i = 0; i < 4; i++) fields[i] = matrices_of(e, w, operands[i]);
    say(out, "const product w = {%s, %s,", last_four(e, w->dims, w->rank, "1"), get_int(e, w->k));
    for (int i = 0; i < 4; i++) say(out, "    %s%s", fields[i], i < 3 ? "," : "};");
    k->uses_algebra[w->dtype] = true;
    if (k->kept[s->number].blocks)
        say(out, "kept_product_%s(&w, %s, %s.block, %s);", type, keeping_of(k, s), team,
            k->scope.has_helpers ? "&box" : "NULL");
    else if (is_thin(k, w))
        say(out, "thin_product_%s(%s.block, %d, &w);", type, team, k->scope.blocks);
    else
        say(out, "tiled_product_%s(%s.block, %d, &w, %s_TILE, %d);", type, team, k->scope.blocks,
            may_be_large(k, w) ? "LARGE" : "MEDIUM", is_open(e->plan, w));
    for (int i = 0; i <= walks; i++) say(out, "}");
}

/* ---- Around a loop that keeps weights */

static const step *next_kept(const kernel_writer *k, const step *s) {
    while (s && !k->kept[s->number].blocks) s = s->next;
    return s;
}

#define FOR_EACH_KEPT(s, k, loop)                                                                  \
    for (const step *s = next_kept(k, (loop)->blocks[0]); s; (s) = next_kept(k, (s)->next))

void write_keeping(kernel_writer *k, const step *loop) {
    c_writer *e = &k->e;
    FOR_EACH_KEPT (s, k, loop) {
        const product_work *w = s->product;
        say(&e->body, "if (%s.block < %d) {", k->scope.team, k->kept[s->number].blocks);
        say(&e->body, "const matrices b = %s;", matrices_of(e, w, &w->b));
        say(&e->body, "keep_columns_%s(%s.block, b, %s, %s);", c_type(w->dtype), k->scope.team,
            get_int(e, w->dims[1]), keeping_of(k, s));
        say(&e->body, "}");
    }
}

void write_mailbox(kernel_writer *k, const step *loop) {
    int64_t request = 0, reply = 0;
    FOR_EACH_KEPT (s, k, loop) {
        const kept_layout *h = &k->kept[s->number];
        int64_t words = gy_dtype_size(s->product->dtype) / 4;
        request = size_max(request, words * size_max((int64_t)h->k * h->rows, k->device->threads));
        reply = size_max(reply, words * h->rows * h->blocks * h->share);
    }
    say(&k->e.body, "mailbox box = open_mailbox(l, &%s, %d, %d, %d);", k->scope.team,
        k->made.buffers++, (int)request, (int)reply);
    say(&k->e.body, "if (!box.requests) %s;", k->scope.leave);
}

void write_helping(kernel_writer *k, const step *loop) {
    const char *team = k->scope.team;
    say(&k->e.body, "while (%s.block && %s.block < %d) {", team, team,
        k->kept[next_kept(k, loop->blocks[0])->number].blocks);
    FOR_EACH_KEPT (s, k, loop)
        say(&k->e.body, "if (!help_%s(&box, %s, %s.block)) break;", c_type(s->product->dtype),
            keeping_of(k, s), team);
    say(&k->e.body, "}");
}
