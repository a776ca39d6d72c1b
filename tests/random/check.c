/* Differences count relative to the largest element of a tensor, or to 1 if that is more. */
#include "random/check.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "random/session.h"

/* All calls have their own data, and the last, which only open programs make, its own sizes. */
enum { CALLS = 3 };

typedef struct checker {
    const program *p;
    int calls;
    const arguments *arguments[CALLS];
    outcome expected[CALLS];
    uint64_t path; /* of the first call */
    uint64_t random;
    verdict verdict;
} checker;

static __attribute__((format(printf, 3, 4))) void blame(checker *c, fault f, const char *format,
                                                        ...) {
    if (c->verdict.fault) return;
    c->verdict.fault = f;
    va_list args;
    va_start(args, format);
    (void)vsnprintf(c->verdict.message, sizeof c->verdict.message, format, args);
    va_end(args);
}

static double tolerance_of(const program *p) { return p->dtype == GY_F32 ? 2e-4 : 1e-11; }

static double largest(gy_tensor x) {
    double size = 1;
    for (int64_t i = 0, count = gy_shape_count(x.shape); i < count; i++)
        size = fmax(size, fabs(element_at(x, i)));
    return size;
}

static const char *fields_difference(const gy_field *actual, const gy_field *expected,
                                     int64_t count, double tolerance) {
    for (int64_t i = 0; i < count; i++) {
        gy_tensor x = expected[i].tensor;
        const char *difference = tensor_difference(actual[i].tensor, x, tolerance * largest(x));
        if (!difference) continue;
        char text[512];
        (void)snprintf(text, sizeof text, "\"%s\": %s", expected[i].path, difference);
        return lasting_string(text);
    }
    return NULL;
}

/* NULL if there is none. */
static const char *difference_within(double tolerance, outcome a, outcome b) {
    if (a.output_count != b.output_count || a.variable_count != b.variable_count)
        return "the number of results differs";
    const char *text = fields_difference(a.outputs, b.outputs, a.output_count, tolerance);
    return text ? text : fields_difference(a.variables, b.variables, a.variable_count, tolerance);
}

static const char *difference_of(const program *p, outcome a, outcome b) {
    return difference_within(tolerance_of(p), a, b);
}

/* The reals, moved along a direction that a seed stands for. */
static gy_tensor direction(gy_tensor x, int number, uint64_t seed) {
    return random_tensor(GY_F64, x.shape, seed + (uint64_t)number);
}

static const arguments *moved(const program *p, const arguments *a, uint64_t seed, double step) {
    arguments *b = lasting_memory(sizeof *b);
    *b = *a;
    for (int k = 0; k < p->source_count; k++) {
        if (!is_float_type(a->at[k].dtype)) continue;
        gy_tensor x = b->at[k] = copy_tensor(a->at[k]), d = direction(x, k, seed);
        for (int64_t i = 0, count = gy_shape_count(x.shape); i < count; i++)
            set_element(x, i, element_at(x, i) + step * element_at(d, i));
    }
    return b;
}

/* ---- Compiled against eager */

static void run_eagerly(checker *c) {
    session *s = session_new(c->p, (setting){.eager = true}, c->arguments[0]);
    for (int call = 0; call < c->calls; call++) {
        outcome o = c->expected[call] = session_call(s, c->arguments[call]);
        if (call == 0) c->path = s->path;
        if (o.status != GY_OK) blame(c, EAGER_FAILS, "eager call %d: %s", call, o.message);
        for (int64_t i = 0; i < o.output_count; i++)
            for (int64_t k = 0; k < gy_shape_count(o.outputs[i].tensor.shape); k++)
                if (!isfinite(element_at(o.outputs[i].tensor, k)))
                    blame(c, EAGER_FAILS, "eager call %d: \"%s\" is not finite", call,
                          o.outputs[i].path);
    }
    if (!session_free(s)) blame(c, MEMORY_MISUSED, "eager calls leak");
}

/* Whether eager results up to that call change as much when the inputs change by a hundredth of the
   tolerance: the program magnifies rounding, or a decision stands on a knife's edge. */
static bool is_unsteady(const checker *c, int last_call) {
    bool differs = false;
    for (uint64_t attempt = 0; attempt < 8 && !differs; attempt++) {
        double step = tolerance_of(c->p) / (attempt % 2 ? 100 : -100);
        session *s = NULL;
        for (int call = 0; call <= last_call && !differs; call++) {
            const arguments *a = moved(c->p, c->arguments[call], attempt / 2 * MAX_SOURCES, step);
            if (!s) s = session_new(c->p, (setting){.eager = true}, a);
            differs = difference_of(c->p, session_call(s, a), c->expected[call]) != NULL;
        }
        session_free(s);
    }
    return differs;
}

/* Machine code must also give the very numbers that the VM does. If GYRE_DEVICE names a GPU, the
   compiled forms run there instead, and the oracle stays on the CPU. */
static void check_compiled(checker *c, setting how) {
    if (c->verdict.fault || c->verdict.unsteady) return;
    how.device = getenv("GYRE_DEVICE");
    if (how.device && (how.eager || how.exported)) return;
    how.reserved = how.reserved && !how.device;
    char name[128];
    (void)snprintf(name, sizeof name, "%s%s%s, skipping \"%s\", %d threads",
                   how.fast       ? "fast eager, "
                   : how.exported ? "exported, "
                                  : "",
                   how.open ? "open" : "fixed", how.reserved ? ", reserved" : "", how.skip_passes,
                   how.threads);
    session *s = session_new(c->p, how, c->arguments[0]);
    c->verdict.exported = s->exported;
    how.interpreted =
        !how.device && !how.eager && !how.exported && strcmp(how.skip_passes, "all") != 0;
    session *twin = how.interpreted ? session_new(c->p, how, c->arguments[0]) : NULL;
    for (int call = 0; call < c->calls && call < CALLS - !how.open && !c->verdict.fault; call++) {
        outcome o = session_call(s, c->arguments[call]);
        const char *difference = difference_of(c->p, o, c->expected[call]);
        const char *drift =
            twin ? difference_within(0, o, session_call(twin, c->arguments[call])) : NULL;
        if (o.status != GY_OK)
            blame(c, COMPILED_FAILS, "%s, call %d: %s", name, call, o.message);
        else if (drift)
            blame(c, RESULTS_DIFFER, "%s, call %d, against the VM: %s", name, call, drift);
        else if (s->reserved && how.threads == 1 && o.allocations)
            blame(c, MEMORY_MISUSED, "%s, call %d: it allocates", name, call);
        else if (difference && (c->verdict.unsteady = is_unsteady(c, call)))
            break;
        else if (difference)
            blame(c, RESULTS_DIFFER, "%s, call %d: %s", name, call, difference);
    }
    if (!session_free(s)) blame(c, MEMORY_MISUSED, "%s: it leaks", name);
    if (twin && !session_free(twin)) blame(c, MEMORY_MISUSED, "%s: the VM leaks", name);
}

static void check_settings(checker *c) {
    static const char *const passes[] = {"fold",   "share",     "hoist",    "algebra", "lift",
                                         "sink",   "recompute", "epilogue", "pack",    "contract",
                                         "select", "unroll",    "fuse",     "reuse",   "split",
                                         "ragged", "tables"};
    uint64_t bits = next_random(&c->random);
    int threads = c->p->is_large ? 2 + (bits & 1) : 1;
    check_compiled(c, (setting){.open = bits & 2, .skip_passes = "all", .threads = 1});
    check_compiled(c, (setting){.skip_passes = "", .threads = threads});
    check_compiled(c,
                   (setting){.eager = true, .fast = true, .skip_passes = "", .threads = threads});
    check_compiled(
        c, (setting){.open = true, .reserved = bits & 4, .skip_passes = "", .threads = threads});
    check_compiled(c, (setting){.open = bits & 8,
                                .reserved = bits & 16,
                                .skip_passes = passes[c->p->seed % LENGTH(passes)],
                                .threads = bits & 32 ? threads : 1});
}

static void check_exported(checker *c) {
    uint64_t bits = ~c->random;
    bits = next_random(&bits);
    const char *skipped = bits & 3 ? "" : "all";
    check_compiled(c, (setting){.exported = true,
                                .open = bits & 8,
                                .reserved = true,
                                .skip_passes = skipped,
                                .threads = 1});
}

/* ---- Gradients against central differences */

/* False if the move changes the path. */
static bool loss_after(checker *c, uint64_t seed, double step, double *loss) {
    const arguments *a = moved(c->p, c->arguments[0], seed, step);
    session *s = session_new(c->p, (setting){.eager = true, .without_gradient = true}, a);
    outcome o = session_call(s, a);
    session_free(s);
    if (o.status != GY_OK) blame(c, EAGER_FAILS, "a probe: %s", o.message);
    *loss = o.status == GY_OK ? element_at(o.outputs[0].tensor, 0) : NAN;
    return s->path == c->path;
}

/* The derivative along a direction. `scale` gets the root of the sum of its terms' squares. */
static double slope_along(const checker *c, uint64_t seed, double *scale) {
    double slope = 0;
    for (int64_t f = 0; f < c->expected->output_count; f++) {
        gy_field field = c->expected->outputs[f];
        if (field.path[0] != '2') continue;
        gy_tensor d = direction(field.tensor, (int)strtol(field.path + 2, NULL, 10), seed);
        for (int64_t i = 0, count = gy_shape_count(d.shape); i < count; i++) {
            double term = element_at(field.tensor, i) * element_at(d, i);
            slope += term;
            *scale = hypot(*scale, term);
        }
    }
    return slope;
}

/* No one step suits both a sharp bend and a large loss, so a few are tried. */
static void probe(checker *c) {
    static const double steps[] = {1e-6, 1e-7, 1e-5, 1e-8};
    uint64_t seed = next_random(&c->random);
    double scale = 1, slope = slope_along(c, seed, &scale), estimate = 0;
    c->verdict.probes++;
    for (int i = 0; i < LENGTH(steps); i++) {
        double up, down;
        if (!loss_after(c, seed, steps[i], &up) || !loss_after(c, seed, -steps[i], &down)) {
            if (i > 0) continue;
            c->verdict.skipped_probes++;
            return;
        }
        estimate = (up - down) / (2 * steps[i]);
        if (fabs(estimate - slope) <= 1e-7 * scale) return;

        /* Richardson's extrapolation takes out the error that the bend causes. */
        if (!loss_after(c, seed, 2 * steps[i], &up) || !loss_after(c, seed, -2 * steps[i], &down))
            continue;
        estimate += (estimate - (up - down) / (4 * steps[i])) / 3;
        if (fabs(estimate - slope) <= 1e-7 * scale) return;
    }
    blame(c, GRADIENT_DIFFERS, "a slope is %.12g, but finite differences give %.12g", slope,
          estimate);
}

/* ---- The whole program under vmap and jvp */

static void compare_slopes(checker *c) {
    const outcome *o = c->expected;
    double reverse = 0, scale = 1;
    for (int64_t i = 1; i < o->output_count; i++) {
        reverse += element_at(o->outputs[i].tensor, 0);
        scale = fmax(scale, largest(o->outputs[i].tensor));
    }
    double forward = o->output_count ? element_at(o->outputs->tensor, 0) : 0;
    if (fabs(forward - reverse) > 10 * tolerance_of(c->p) * scale)
        blame(c, GRADIENT_DIFFERS, "a slope is %.12g, but reverse mode gives %.12g", forward,
              reverse);
}

static void check_transformed(checker *whole, transform how) {
    static const char *const names[] = {[VMAP_OF_GRADIENT] = "vmap of the gradient",
                                        [GRADIENT_OF_VMAP] = "gradient of vmap",
                                        [FORWARD_MODE] = "jvp"};
    if (whole->verdict.fault || whole->verdict.unsteady) return;
    program *p = lasting_memory(sizeof *p);
    *p = *whole->p;
    p->transform = how;
    p->has_gradient = p->has_gradient || how == FORWARD_MODE;
    checker c = {p, 1, {whole->arguments[0]}};
    run_eagerly(&c);
    if (how == FORWARD_MODE) compare_slopes(&c);
    uint64_t bits = next_random(&whole->random);
    check_compiled(
        &c, (setting){.open = bits & 1,
                      .reserved = (bits & 7) == 1,
                      .skip_passes = bits & 56 ? "" : "fold,share,hoist,algebra,select,lift,sink",
                      .threads = bits & 64 ? 2 : 1});
    if (c.verdict.fault) blame(whole, c.verdict.fault, "%s: %s", names[how], c.verdict.message);
}

verdict check_program(const program *p, bool exported) {
    checker c = {p, CALLS, .random = ~p->seed};
    uint64_t sizes = next_random(&c.random);
    for (int call = 0; call < CALLS; call++)
        c.arguments[call] =
            random_arguments(p, sizes + (call == CALLS - 1), next_random(&c.random));
    run_eagerly(&c);
    check_settings(&c);
    if (exported) check_exported(&c);
    bool is_smooth = p->dtype == GY_F64 && p->has_gradient && !p->stops_gradient;
    for (int i = p->is_large ? 1 : 2; is_smooth && i > 0 && !c.verdict.fault; i--) probe(&c);
    check_transformed(&c, next_random(&c.random) & 1 ? VMAP_OF_GRADIENT : GRADIENT_OF_VMAP);
    check_transformed(&c, FORWARD_MODE);
    return c.verdict;
}
