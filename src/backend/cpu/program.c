/* Compiling a trace into a program. */
#include <stdlib.h>

#include "backend/cpu/vm.h"
#include "ir/print.h"
#include "passes/passes.h"
#include "trace/seal.h"

/* A profile times each instruction, so there the VM keeps the plan and only maps get routines. */
static bool load_machine_code(gy_program *p, gy_switch native, bool has_pass, error *e) {
    const gy_context *c = p->context;
    emit_options options = {c->isa, c->profile ? NULL : vm_perform};
    if (native == GY_OFF || !has_pass)
        p->code.why_not = "the pass \"emit\" is off";
    else if (!emit_machine_code(&p->code, &p->plan, options, e))
        return false;
    return !p->code.why_not || native != GY_ON ||
           error_set(e, GY_INVALID, "compile: native code was asked for, but %s", p->code.why_not);
}

static bool compile(gy_program *p, gy_trace *t, gy_value outputs, const gy_compile_options *options,
                    error *e) {
    gy_compile_options o;
    unsigned skipped;
    sealed_trace sealed;
    if (!options_read(&o, sizeof o, options, e) || !switch_check(o.native, "native", e) ||
        !passes_parse(o.skip_passes ? o.skip_passes : getenv("GYRE_SKIP_PASSES"), &skipped, e) ||
        !trace_seal(t, outputs, &sealed, e))
        return false;
    p->keeper = keeper_retain(sealed.keeper);
    p->settlers = sealed.settlers;
    p->assumptions = sealed.assumptions;
    cpu_isa isa = p->context->isa;
    unsigned passes = PASS_ALL & ~skipped & ~(isa == ISA_PORTABLE ? PASS_CONTRACT : 0);
    p->graph = passes_run(sealed.graph, passes, e);
    trace_unseal(t);

    p->plan.arena = (arena){.allocator = &p->context->allocator, .error = e};
    plan_options planning = {.isa = isa,
                             .fuse = passes & PASS_FUSE,
                             .reuse = passes & PASS_REUSE,
                             .ragged = passes & PASS_RAGGED,
                             .split = passes & PASS_SPLIT && pool_threads(p->context->pool) > 1};
    bool planned = p->graph && plan_build(&p->plan, p->graph, planning);
    if (planned) p->most_slots = nests_prepare(&p->plan, isa);
    gy_switch native = o.native ? o.native : p->context->native ? GY_ON : GY_DEFAULT;
    planned = planned && e->status == GY_OK && load_machine_code(p, native, passes & PASS_EMIT, e);
    if (planned && p->context->profile) planned = program_attach_profile(p, e);
    p->plan.arena.error = NULL;
    return planned;
}

gy_status gy_compile(gy_trace *t, gy_value outputs, const gy_compile_options *options,
                     gy_program **out) {
    if (out) *out = NULL;
    if (gy_trace_status(t) != GY_OK) return gy_trace_status(t);
    gy_context *context = gy_trace_context(t);
    if (!out)
        return context_fail(context, GY_INVALID, "compile: there is no place for the program");
    error e = {0};
    gy_program *p = memory_zeroed(&context->allocator, sizeof *p, &e);
    if (!p) return context_report(context, &e);
    atomic_init(&p->references, 1);
    p->context = context_retain(context);
    if (compile(p, t, outputs, options, &e))
        *out = p;
    else
        gy_program_free(p);
    return context_report(context, &e);
}

void gy_program_free(gy_program *program) {
    if (!program || atomic_fetch_sub(&program->references, 1) > 1) return;
    gy_context *context = program->context;
    machine_code_free(&program->code);
    arena_free(&program->plan.arena);
    ir_graph_free(program->graph);
    keeper_release(program->keeper);
    memory_free(&context->allocator, program);
    gy_context_free(context);
}

bool gy_program_is_current(const gy_program *program) {
    return program && assumptions_hold(&program->assumptions, &(error){0});
}

int64_t gy_program_print(const gy_program *program, gy_print_format format, char *buffer,
                         int64_t capacity) {
    text out = text_into(buffer, capacity);
    if (program && format == GY_FORMAT_TEXT) ir_print_text(program->graph, &out);
    if (program && format == GY_FORMAT_GRAPHVIZ) ir_print_graphviz(program->graph, &out);
    return out.length;
}
