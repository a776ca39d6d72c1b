/* The target whose code runs inside the library. It does scalars, control and small tensor work
   itself, and has the VM do the rest: so large work gets the tuned kernels and the threads, and
   errors, memory and the host are dealt with in one place. Around each such call, the registers
   that it needs pass through the VM's file. Large maps get a fused kernel for their tiles. */
#include <inttypes.h>

#include "emit/emitter.h"
#include "emit/runtime.h"
#include "plan/operands.h"

/* Up to these, the call of a kernel would be much of the cost, and threads would not pay. */
enum { SMALL_MAP = 1 << 15, SMALL_SUM = 1 << 12, SMALL_PRODUCT = 1 << 17, NEXT_TO_NOTHING = 256 };
enum { STACK_BYTES = 8192 };

typedef struct native_emitter {
    emitter e;
    source table;
    struct crossing {
        int in, out; /* the latest call for which the register has gone that way, from 1 */
    } * crossed;
    int call;
    source after; /* what follows the call */
} native_emitter;

/* ---- What is small */

/* INT64_MAX unless all are known. */
static int64_t product_of(const emitter *e, const int *sizes, int count) {
    int64_t product = 1;
    for (int i = 0; i < count; i++) {
        if (!is_known(e, sizes[i])) return INT64_MAX;
        product = size_mul(product, known(e, sizes[i]));
    }
    return product;
}

static bool vectorises(const map_work *w) {
    for (int i = 0; i < w->op_count; i++)
        if (!is_inlined(w->ops[i])) return false;
    return true;
}

static bool map_is_small(const emitter *e, const map_work *w) {
    int64_t count = product_of(e, w->dims, w->rank);
    return count <= 4 || (vectorises(w) && size_mul(count, w->cost) <= SMALL_MAP);
}

static bool product_is_small(const emitter *e, const gemm_work *w) {
    int last = w->rank - 1;
    int64_t work = size_mul(product_of(e, w->dims, w->rank), product_of(e, &w->k, 1));
    if (w->padding || work > SMALL_PRODUCT || (w->packed && known(e, w->k) > w->kernels->depth))
        return false;
    int64_t n = known(e, w->dims[last]);
    bool rows = (w->packed || is_known_as(e, w->b.strides[last], 1)) && n % w->kernels->lanes == 0;
    return rows || work <= NEXT_TO_NOTHING || (n == 1 && !w->packed && work <= SMALL_SUM);
}

static bool is_small(const emitter *e, const instruction *i) {
    const reduce_work *fold = i->work;
    if (!is_tensor_work(i->op) || i->a) return false;
    if (i->op == I_MAP || i->op == I_COPY) return map_is_small(e, i->work);
    if (i->op == I_GEMM) return product_is_small(e, i->work);
    return i->op == I_REDUCE &&
           product_of(e, (int[]){fold->outer, fold->n, fold->inner}, 3) <= SMALL_SUM;
}

/* ---- Calling the VM */

static const char *slot_of(emitter *e, int r) {
    const reg_info *about = &e->plan->about.at[r];
    return spell(e->arena, "file[%d].%s", r,
                 about->holds == HOLDS_ADDRESS ? "p" : c_type(about->dtype));
}

/* Lists, and what never changes, stay in the file. */
static void cross(void *user, int r, bool written) {
    native_emitter *n = user;
    emitter *e = &n->e;
    const struct reg_use *use = &e->regs[r];
    bool stays = r == REG_SELF || is_known(e, r) || e->plan->about.at[r].holds == HOLDS_LIST ||
                 (use->offset >= 0 && !use->on_stack);
    struct crossing *c = &n->crossed[r];
    if (stays) return;
    if (written && c->out != n->call) say(&n->after, "%s = %s;", set(e, r), slot_of(e, r));
    if (!written && c->in != n->call) say(&e->body, "%s = %s;", slot_of(e, r), get_int(e, r));
    *(written ? &c->out : &c->in) = n->call;
}

static void write_kernel(native_emitter *n, int at, const map_work *w) {
    emitter *e = &n->e;
    source kernel = {e->arena};
    const char *elements[MAP_MAX_STREAMS];
    say(&kernel, "\nstatic void kernel_%d(int64_t n, void *const *slots) {", at);
    for (int i = 0; i < w->stream_count; i++) {
        const char *type = c_type(w->streams[i].dtype);
        bool single = w->streams[i].single;
        say(&kernel, single ? "%s s%d = *(%ss *)slots[%d];" : "%ss *s%d = (%ss *)slots[%d];", type,
            i, type, i);
        elements[i] = spell(e->arena, single ? "s%d" : "s%d[i]", i);
    }
    say(&kernel, "INDEPENDENT for (ptrdiff_t i = 0; i < n; i++) {");
    write_element(e, &kernel, w, elements);
    say(&kernel, "}");
    say(&kernel, "}");
    paste(&e->functions, kernel.text);
    say(&n->table, "{%d, kernel_%d},", at, at);
}

static void write_call(native_emitter *n, int at, int end) {
    emitter *e = &n->e;
    const instruction *code = e->plan->code.at;
    n->after = (source){e->arena, .depth = e->body.depth};
    n->call++;

    for (int k = at; k < end; k++) {
        each_operand(e->plan, &code[k], cross, n);
        const map_work *w = code[k].op == I_MAP ? code[k].work : NULL;
        if (w && w->step_count > 1 && vectorises(w)) write_kernel(n, k, w);
    }
    if (code[at].op == I_INTERPRET) {
        e->fails = true;
        say(&e->body, "if ((at = call->interpret(call->machine, %d)) >= 0) goto failed;", at + 1);
    } else {
        fail_if(e, at, spell(e->arena, "!call->perform(call->machine, %d)", at));
    }
    paste(&e->body, n->after.text);
}

static bool write_own(emitter *e, int at) {
    native_emitter *n = (native_emitter *)e;
    const instruction *i = &e->plan->code.at[at];
    if (is_small(e, i)) return false;
    bool allocates = i->op == I_ALLOCATE || i->op == I_GROW;
    const char *buffer = allocates ? spell(e->arena, "call->buffers[%" PRId64 "]", i->n) : NULL;
    if (allocates) {
        say(&e->body, "%s = %s.data;", set(e, i->o), buffer);
        say(&e->body, "if (!%s || %s > %s.capacity) {", get_int(e, i->o), get_int(e, i->a), buffer);
    }
    write_call(n, at, i->op == I_INTERPRET ? (int)i->n : at + 1);
    if (allocates) say(&e->body, "}");
    return true;
}

static void write_failure(emitter *e) {
    say(&e->body, "return -1;");
    paste(&e->body, "failed: /* the message numbers the trips */\n");
    FOR_EACH (const loop_site *, site, e->loops) {
        const int regs[] = {(*site)->index, (*site)->first_step};
        for (int k = 0; k < 2; k++)
            if (regs[k] >= 0 && !is_known(e, regs[k]))
                say(&e->body, "%s = %s;", slot_of(e, regs[k]), get_int(e, regs[k]));
    }
    say(&e->body, "return at;");
}

source emit_native(arena *a, const plan *p, cpu_isa isa) {
    source out = {a};
    native_emitter n = {.table = {a, .depth = 1},
                        .crossed = ARENA_NEW(a, struct crossing, p->registers.count)};
    emitter *e = &n.e;
    if (!emitter_init(e, a, p, STACK_BYTES) || !n.crossed) return out;
    e->write_own = write_own;
    e->cancelled = "atomic_load_explicit(cancel, memory_order_relaxed)";
    write_code(e);
    write_failure(e);

    int width = kernels_for(isa, GY_F32)->lanes;
    say(&out, "#define VECTOR_BYTES %d\n#define SPECIALISED INLINE\n", width > 1 ? 4 * width : 0);
    paste_runtime(e, &out);
    paste(&out, runtime_native);
    say(&out, "typedef union { f32 f32; f64 f64; i32 i32; i64 i64; u8 u8; char *p; } reg;\n");
    paste(&out, e->functions.text);
    say(&out, "\nstatic int run(const native_call *call) {");
    say(&out, "reg *const file = call->file;");
    say(&out, "const atomic_bool *const cancel = call->cancel;");
    say(&out, "int at;");
    declare_registers(e, &out, slot_of);
    paste(&out, e->body.text);
    say(&out, "}\n");
    say(&out, "static const native_kernel kernels[] = {");
    paste(&out, n.table.text);
    say(&out, "{0, NULL},");
    say(&out, "};\n");
    say(&out, "const native_module gyre_module = {run, kernels};");
    return out;
}
