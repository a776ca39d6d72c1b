/* Compiling a trace into a program. */
#include "program/program.h"

#include <stdlib.h>

#include "ir/print.h"
#include "passes/passes.h"
#include "trace/seal.h"

static bool plan_and_load(gy_program *p, plan_target target, unsigned passes, gy_switch native,
                          error *e) {
    plan_options planning = {.target = target,
                             .fuse = passes & PASS_FUSE,
                             .reuse = passes & PASS_REUSE,
                             .split = passes & PASS_SPLIT};
    load_options loading = {p->context, .emits = passes & PASS_EMIT && native != GY_OFF,
                            .needs_emitter = native ? native == GY_ON : p->context->native};
    p->plan.arena = (arena){.allocator = &p->context->allocator, .error = e};
    if (plan_build(&p->plan, p->fitted, planning)) p->code = p->backend->load(&p->plan, loading, e);
    p->plan.arena.error = NULL;
    return p->code != NULL;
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
    p->feeds = sealed.feeds;
    p->assumptions = sealed.assumptions;
    plan_target target = p->backend->target(p->context);
    unsigned passes = PASS_ALL & ~skipped & ~(target.has_fma ? 0 : PASS_CONTRACT) &
                      ~(target.pack_columns ? 0 : PASS_PACK);
    p->passes = passes;
    p->graph = passes_run(sealed.graph, passes, e);
    trace_unseal(t);
    if (p->graph) p->fitted = passes_fit(p->graph, passes, target.machine, e);
    return p->fitted && plan_and_load(p, target, passes, o.native, e);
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
    p->backend = context->device ? &cuda_backend : &cpu_backend;
    if (compile(p, t, outputs, options, &e))
        *out = p;
    else
        gy_program_free(p);
    return context_report(context, &e);
}

void gy_program_free(gy_program *program) {
    if (!program || atomic_fetch_sub(&program->references, 1) > 1) return;
    gy_context *context = program->context;
    if (program->code) program->backend->unload(program->code);
    arena_free(&program->plan.arena);
    ir_graph_free(program->graph);
    ir_graph_free(program->fitted);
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
    if (program && format == GY_FORMAT_TEXT) ir_print_text(program->fitted, &out);
    if (program && format == GY_FORMAT_GRAPHVIZ) ir_print_graphviz(program->fitted, &out);
    if (program && format == GY_FORMAT_PLAN) plan_print(&program->plan, &out);
    return out.length;
}
