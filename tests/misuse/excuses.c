#include "misuse/excuses.h"

#include <regex.h>

#include "support/testing.h"

static const char *const allowed[] = {
    /* These fail by their nature, or are meant for a trace that has. */
    "^gy_(fail|fail_with|context_fail|trip) (soundly|without)",
    "^gy_context_new without", /* which leaves no context to hold the message */
    "^gy_trace_rollback t: failed",
    "^gy_depends_on y: (poison|of another trace)", /* it is the trace of y that fails */
    "^gy_(host_call|update) t: NULL",
    "^gy_dlpack_copy (soundly|without)", /* with no GPU; tests/backend/cuda has one */

    /* What may be left out. */
    " (axes|order|fallback|place|id|steps_per_epoch|fields|count|trainer|evaluator): NULL",
    "^gy_(trainer|evaluator)_(new|set_iterator) iterator: NULL",
    "^gy_(var_create out|check message|run_output path|while options.invariants.path): NULL",
    "^gy_(iterations_parse|replica_config_check) context: (NULL|refused)",
    "\\.zero_state: NULL",
    "^gy_vmap options.(in|out)_axes.path: NULL",
    "^gy_var_list vars: NULL",
    "^gy_publisher_new (source: NULL|(source|run): of another context)",
    "^gy_(reverse_sequence lengths|slices rows): None",
    "^gy_ctc_loss (logit|label)_lengths: None",
    "^gy_(clip (low|high)|tri[lu] k): None",

    /* What takes any value, or any nest. */
    "^gy_trace_var_at position",
    " (carry|operand|items|entries.value|leaves.value): (None|kind)",
    "^gy_(flatten|stop_gradient) nest: (None|kind)",
    "^gy_(cond_rows rows|custom_gradient [xy]): (None|kind tuple|kind dict)",
    "^gy_(compile outputs|reverse_sequence x): (None|kind tuple|kind dict)",
    "^gy_(jvp primals|jvp tangents|jacobian x|hessian x): (None|kind (tuple|dict|variable))",
    "^gy_(grad|depends_on) wrt: (None|kind)",
    "^gy_(clip_.*|replica_.*|host_call) nest: (None|kind dict)",
    "^gy_(at|global_norm) nest: kind dict",
    "^gy_kept_value (t|kept): of another context",

    /* What takes any number. A negative step to train until is one that has been passed. */
    "^gy_(int value|range start|summary_write step): (-9|lowest|a stray)",
    "^gy_(diag k|split_at positions): (-9|lowest)",
    "options.for_inference: (-9|lowest|a stray)",
    "^gy_checkpoint_write_numbered keep: (-9|lowest|a stray)",
    "^gy_controller_train(_and_evaluate)? step: (-9|lowest|a stray)",
    "^gy_scalar value: NaN",
    "(\\.fill|(kernel|bias|table|(parameter|create) options)\\.scale): NaN",

    /* Data that is only copied, a search that ends at its find, and a position that is only read.
     */
    "^gy_(constant|var_set) .*: misaligned",
    "^gy_best_.* count: highest",
    "^gy_checkpoint_new options.iterator: of another context",

    /* Options that the function has no use for, or that count only when a cell steps. */
    "^gy_checkpoint_(new options.extra|restore options.note)",
    "^gy_model_(evaluate|predict) batching.epochs",
    "^gy_model_fit options.controller.iterations_per_loop.unit",
    "\\.inputs\\.(bounds|shape: (-9|lowest|a stray))",
    "^gy_convolve options.(kernel|bias)",
    "^gy_static_rnn options.gradient_memory",
    "^gy_replica_config_check config.collectives",
    "_cell options.*initializer",
};

static const char *const left_out[] = {
    /* This prints. */
    "\\.progress: flipped",
    /* These ask for that much work, or waiting. */
    "\\.(epochs|initial_infeed_sleep_secs): (highest|2\\^)",
    "^gy_(scan|v?map|fold) xs: 2\\^40 empty rows",
    "dynamic_rnn inputs: no rows of 2\\^40",
    "\\.timeout: (NULL|infinite)",
    "continuously options(: NULL|.size: older)",
    /* An export's layout is a constant that Gyre has written. */
    " layout\\.",
    /* No function can tell that a buffer is smaller than its caller says. */
    " capacity: (highest|2\\^)",
};

typedef struct matcher {
    int count;
    regex_t patterns[LENGTH(allowed) + LENGTH(left_out)];
} matcher;

static bool matches(matcher *m, const char *const *patterns, int count, const char *name) {
    for (; m->count < count; m->count++)
        assert_int_equal(
            regcomp(&m->patterns[m->count], patterns[m->count], REG_EXTENDED | REG_NOSUB), 0);
    for (int i = 0; i < count; i++)
        if (regexec(&m->patterns[i], name, 0, NULL, 0) == 0) return true;
    return false;
}

bool is_allowed(const char *name) {
    static matcher m;
    return matches(&m, allowed, LENGTH(allowed), name);
}

/* Options that cannot be read, or that no longer reach that far, have no `release`. */
bool may_skip_release(const char *name) {
    static matcher m;
    static const char *const unread[] = {" (options|data)(: NULL|: newer|.size:)"};
    return matches(&m, unread, LENGTH(unread), name);
}

bool is_left_out(const char *name) {
    static matcher m;
    return matches(&m, left_out, LENGTH(left_out), name);
}
