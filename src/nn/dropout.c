/* Implements dropout, both as a layer and as a wrapper around a cell. Outside training mode both
   leave their input as it is. */
#include <inttypes.h>

#include "gyre/layers.h"
#include "gyre/nest.h"
#include "nn/arguments.h"
#include "nn/cell.h"
#include "nn/layer_states.h"
#include "nn/parts.h"
#include "trace/steps.h"

gy_value gy_dropout(gy_value x, double rate, const gy_dropout_options *options) {
    const char *op = "dropout";
    gy_trace *t = gy_trace_of(x);
    gy_dropout_options o;
    if (!nn_options(t, op, &o, sizeof o, options) || !nn_check_share(t, op, "the rate", rate) ||
        !nn_check_tensor(t, op, "the input", x, NN_FLOATS, 0))
        return nn_poison(t);

    gy_shape draws = gy_shape_of(x);
    int64_t shared = o.shared ? o.shared->count : 0;
    if (shared < 0 || shared > draws.rank)
        return nn_fail(t, op, "%s cannot share %" PRId64 " axes", nn_describe(draws).text, shared);
    for (int64_t i = 0; i < shared; i++) {
        int64_t axis = o.shared->axes[i];
        if (axis < -draws.rank || axis >= draws.rank)
            return nn_fail(t, op, "%s has no axis %" PRId64, nn_describe(gy_shape_of(x)).text,
                           axis);
        draws.dims[axis < 0 ? axis + draws.rank : axis] = 1;
    }
    if (rate == 0 || !gy_trace_is_training(t)) return x;

    gy_value kept = gy_greater_equal(gy_random_uniform(t, GY_F32, draws), gy_scalar(t, rate));
    return gy_where(kept, nn_times(x, 1 / (1 - rate)), gy_scalar(t, 0));
}

/* A draw depends only on its place in the random stream. So a cell gets the same masks at every
   step by setting places aside when it is made, and going back to them to draw. That needs no
   shapes in advance and no masks in the state, and the compiler hoists the draws out of the loop.
 */
enum { DROP_INPUT, DROP_OUTPUT, DROP_STATE, DROP_SITES, PLACES_PER_SITE = 1 << 16 };

typedef struct dropout_cell {
    gy_cell inner;
    double rates[DROP_SITES];
    gy_var *counter; /* NULL unless masks are per sequence */
    gy_value first_place;
} dropout_cell;

typedef struct dropping {
    double rate;
    const bool *chosen; /* a flag for each leaf, or NULL for all */
} dropping;

static gy_value drop_leaf(gy_value leaf, int64_t position, void *user) {
    const dropping *d = user;
    if (d->chosen && !d->chosen[position]) return leaf;
    if (gy_kind_of(leaf) != GY_KIND_TENSOR || !dtype_is_float(gy_dtype_of(leaf))) return leaf;
    return gy_dropout(leaf, d->rate, NULL);
}

static gy_value drop(gy_trace *t, const dropout_cell *cell, int site, gy_value nest,
                     const bool *chosen) {
    dropping d = {cell->rates[site], chosen};
    if (d.rate == 0) return nest;
    if (!cell->counter) return nn_map(t, nest, drop_leaf, &d);

    gy_value resume = gy_read(t, cell->counter);
    gy_value offset = gy_int(t, (int64_t)site * PLACES_PER_SITE);
    gy_assign(t, cell->counter, gy_add(cell->first_place, offset));
    nest = nn_map(t, nest, drop_leaf, &d);
    gy_assign(t, cell->counter, resume);
    return nest;
}

static gy_value dropout_step(gy_trace *t, gy_value argument, void *user) {
    const dropout_cell *cell = user;
    const char *op = "dropout_cell";
    gy_value input = drop(t, cell, DROP_INPUT, gy_at(argument, 0), NULL),
             before = gy_at(argument, 1);
    const bool *is_h = NULL;
    cell_result r = cell->rates[DROP_STATE] > 0
                        ? cell_step_finding_layers(t, op, cell->inner, input, before, &is_h)
                        : cell_step_inner(t, op, cell->inner, input, before);
    gy_value output = drop(t, cell, DROP_OUTPUT, r.output, NULL);
    gy_value after = drop(t, cell, DROP_STATE, r.state, is_h);
    if (is_h) report_layers(t, before, after, is_h);
    return GY_TUPLE(t, output, after);
}

gy_cell gy_dropout_cell(gy_trace *t, gy_cell cell, const gy_dropout_cell_options *options) {
    const char *op = "dropout_cell";
    gy_dropout_cell_options o;
    if (!nn_options(t, op, &o, sizeof o, options) || !cell_check(t, op, cell) ||
        !nn_check_share(t, op, "the input's rate", o.input) ||
        !nn_check_share(t, op, "the output's rate", o.output) ||
        !nn_check_share(t, op, "the state's rate", o.state))
        return cell_failed();
    if (o.input + o.output + o.state == 0 || !gy_trace_is_training(t)) return cell;

    dropout_cell *d = trace_scratch(t, 1, sizeof *d);
    if (!d) return cell_failed();
    *d = (dropout_cell){.inner = cell, .rates = {o.input, o.output, o.state}};
    if (o.per_sequence) {
        d->counter = gy_var_find(gy_trace_context(t), "random/counter");
        d->first_place = gy_read(t, d->counter);
        gy_value places = gy_int(t, (int64_t)DROP_SITES * PLACES_PER_SITE);
        gy_assign(t, d->counter, gy_add(d->first_place, places));
    }
    return (gy_cell){dropout_step, cell_inner_zero_state, d};
}
