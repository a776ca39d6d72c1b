#include "replicas/combine.h"

#include <math.h>
#include <string.h>

#include "base/map.h"
#include "data/tensor.h"
#include "gyre/gyre.h"
#include "replicas/sum.h"
#include "trace/spread.h"
#include "trace/steps.h"

/* One collective in a trace, and the memory of its results. */
typedef struct site {
    gy_context *context;
    offer offer;
    const dial *rate; /* NULL, or one that all must have set alike */
    bool weighted;
    joining joins;
    int count;
    scratch memory;
} site;

/* ---- At run time */

static offer offer_now(const site *at) {
    offer o = at->offer;
    double rate = at->rate ? dial_value(at->rate) : 0;
    if (at->rate) o.tag = hash_bytes(o.tag, &rate, sizeof rate);
    return o;
}

static bool give_sums(void *user, const gy_replica *self, const gy_tensor *operands,
                      gy_tensor *results, error *e) {
    site *at = user;
    replica *r = replica_still_there(self, e);
    if (!r) return false;
    bool weighted = at->weighted || (at->offer.topic == TOPIC_TOTALS && r->has_same_batch);
    if (!replica_sum(r, offer_now(at), operands, at->count, weighted, &at->memory, e)) return false;
    char *data = at->memory.data;
    for (int i = 0; i < at->count; data += tensor_bytes(&results[i++]))
        results[i] = (gy_tensor){operands[i].dtype, operands[i].shape, data};
    return true;
}

/* The shape of the parts that the replicas brought, when joined. */
static gy_shape joined_shape(const replica *r, int leaf, int64_t rank) {
    gy_shape whole = {rank};
    for (int64_t i = 0; i < r->about.count; i++) {
        const parcel *p = replica_parcel(r, i);
        gy_shape part = p ? parcel_tensor(p, leaf).shape : (gy_shape){0};
        for (int64_t axis = 0; axis < rank; axis++)
            whole.dims[axis] =
                axis ? size_max(whole.dims[axis], part.dims[axis]) : whole.dims[0] + part.dims[0];
    }
    return whole;
}

static void scale(const gy_tensor *x, void *data, double factor) {
    int64_t count = tensor_count(x);
    for (int64_t i = 0; x->dtype == GY_F32 && i < count; i++) ((float *)data)[i] *= (float)factor;
    for (int64_t i = 0; x->dtype == GY_F64 && i < count; i++) ((double *)data)[i] *= factor;
}

static void join_rows(const replica *r, int leaf, bool weighted, const gy_tensor *whole) {
    memset(whole->data, 0, (size_t)tensor_bytes(whole));
    char *row = whole->data;
    for (int64_t i = 0; i < r->about.count; i++) {
        const parcel *p = replica_parcel(r, i);
        if (!p) continue;
        gy_tensor part = parcel_tensor(p, leaf);
        tensor_copy_corner(row, &whole->shape, &part);
        if (weighted) scale(&part, row, replica_share(r, i));
        row += part.shape.dims[0] * bytes_from_axis(whole->dtype, &whole->shape, 1);
    }
}

/* By way of differences from the first, so that the mean of equal numbers is exactly that number.
 */
static void average(const replica *r, int leaf, const gy_tensor *mean) {
    double first = 0, shift = 0;
    bool has_first = false;
    for (int64_t i = 0; i < r->about.count; i++) {
        const parcel *p = replica_parcel(r, i);
        if (!p) continue;
        gy_tensor x = parcel_tensor(p, leaf);
        double value = tensor_element(&x, 0);
        if (!has_first) memcpy(mean->data, x.data, (size_t)tensor_bytes(&x));
        if (!has_first && isfinite(value)) first = value;
        if (value != first) shift += replica_share(r, i) * (value - first);
        has_first = true;
    }
    if (dtype_is_float(mean->dtype)) number_set(mean->dtype, mean->data, 0, first + shift);
}

static bool give_joined(void *user, const gy_replica *self, const gy_tensor *operands,
                        gy_tensor *results, error *e) {
    site *at = user;
    replica *r = replica_still_there(self, e);
    if (!r) return false;
    offer o = offer_now(at);
    for (int i = 0; i < at->count; i++)
        o.tag = hash_bytes(o.tag, (int64_t[]){operands[i].dtype, operands[i].shape.rank},
                           2 * sizeof(int64_t));
    bool only_first = at->joins == JOIN_FIRST || (at->joins == JOIN_DISTINCT && r->has_same_batch);
    bool brings = only_first ? replica_leads(r) : r->weight > 0;
    if (!replica_gather(r, o, operands, brings ? at->count : 0, e)) return false;

    int64_t bytes = 0;
    for (int i = 0; i < at->count; i++) {
        results[i].shape = joined_shape(r, i, operands[i].shape.rank);
        bytes = size_add(bytes, size_aligned(tensor_bytes(&results[i])));
    }
    if (!scratch_reserve(&at->memory, &at->context->allocator, bytes, e)) return false;
    char *data = at->memory.data;
    for (int i = 0; i < at->count; data += size_aligned(tensor_bytes(&results[i++]))) {
        results[i].data = data;
        if (results[i].shape.rank == 0)
            average(r, i, &results[i]);
        else
            join_rows(r, i, at->weighted, &results[i]);
    }
    return true;
}

/* One over this replica's share at the meeting before, or 0 if it has none. If all have the same
   batch, each one's part is the whole already. */
static bool give_leverage(void *user, const gy_replica *self, const gy_tensor *operands,
                          gy_tensor *results, error *e) {
    (void)user, (void)operands;
    replica *r = replica_still_there(self, e);
    if (!r) return false;
    double share = replica_share(r, r->about.index);
    r->leverage = r->has_same_batch ? 1 : share > 0 ? 1 / share : 0;
    results->data = &r->leverage;
    return true;
}

static bool give_share(void *user, const gy_replica *self, const gy_tensor *operands,
                       gy_tensor *results, error *e) {
    (void)user, (void)operands;
    replica *r = replica_still_there(self, e);
    if (!r) return false;
    r->share = r->has_same_batch ? 1 : replica_share(r, r->about.index);
    results->data = &r->share;
    return true;
}

/* ---- Tracing */

static void site_free(void *user) {
    site *at = user;
    memory_free(&at->context->allocator, at->memory.data);
    memory_free(&at->context->allocator, at);
}

/* Some of a nest's leaves, each with the place where its result is to go. */
typedef struct selection {
    gy_trace *t;
    gy_value **places;
    int count;
} selection;

static selection selection_new(gy_trace *t, int64_t most) {
    return (selection){t, trace_scratch(t, most, sizeof(gy_value *))};
}

static void selection_add(selection *s, gy_value *place) {
    if (s->places) s->places[s->count++] = place;
}

/* Replaces the tensors by what `fn` makes of them. A join leaves open all that may differ. */
static void exchange(const selection *s, site like, exchange_fn fn) {
    gy_trace *t = s->t;
    gy_value *operands = trace_scratch(t, s->count, sizeof *operands);
    host_tensor *results = trace_scratch(t, s->count, sizeof *results);
    if (s->count == 0 || !operands || !results) return;
    for (int i = 0; i < s->count; i++) {
        operands[i] = *s->places[i];
        results[i] = (host_tensor){gy_dtype_of(operands[i]), gy_shape_of(operands[i])};
        gy_shape *shape = &results[i].shape;
        for (int64_t axis = 0; fn == give_joined && axis < shape->rank; axis++)
            if (axis == 0 || shape->dims[axis] < 0) shape->dims[axis] = GY_ANY;
    }
    error e = {0};
    like.context = gy_trace_context(t);
    like.count = s->count;
    site *at = memory_new(&like.context->allocator, sizeof *at, &e);
    if (!at) {
        trace_raise(t, &e);
        return;
    }
    *at = like;
    source_kind kind = like.offer.topic == TOPIC_TOTALS ? SOURCE_UNCHECKED : SOURCE_COLLECTIVE;
    gy_value tuple =
        trace_exchange(t, kind, fn, at, gy_tuple(t, operands, s->count), results, s->count);
    for (int i = 0; i < s->count; i++) *s->places[i] = gy_at(tuple, i);
    trace_keep_for_runs(t, at, site_free);
}

static gy_value own_number(gy_trace *t, exchange_fn fn) {
    return gy_at(trace_exchange(t, SOURCE_OWN, fn, NULL, GY_NONE, &(host_tensor){GY_F64}, 1), 0);
}

typedef struct leaves {
    gy_trace *t;
    gy_value nest, *at;
    int64_t count; /* 0 if the trace has failed */
} leaves;

static leaves leaves_of(gy_trace *t, gy_value nest) {
    gy_value tuple = gy_flatten(t, nest);
    leaves l = {t, nest, trace_scratch(t, gy_length(tuple), sizeof(gy_value))};
    for (; l.at && l.count < gy_length(tuple); l.count++) l.at[l.count] = gy_at(tuple, l.count);
    return l;
}

static gy_value nest_of(const leaves *l) {
    return gy_unflatten(l->nest, gy_tuple(l->t, l->at, l->count));
}

static bool is_tensor(gy_value x) { return gy_kind_of(x) == GY_KIND_TENSOR; }

/* All the tensors of one type go in one buffer. */
static void sum_tensors(const leaves *l, site like) {
    static const gy_dtype types[] = {GY_F32, GY_F64, GY_I64};
    for (size_t k = 0; k < sizeof types / sizeof *types; k++) {
        selection s = selection_new(l->t, l->count);
        for (int64_t i = 0; i < l->count; i++)
            if (is_tensor(l->at[i]) && gy_dtype_of(l->at[i]) == types[k])
                selection_add(&s, &l->at[i]);
        exchange(&s, like, give_sums);
    }
}

/* Repeated rows are merged first, so that none travels twice. */
static void join_slices(const leaves *l, site like) {
    gy_value *parts = trace_scratch(l->t, 2 * l->count, sizeof *parts);
    selection s = selection_new(l->t, 2 * l->count);
    for (int64_t i = 0; parts && i < l->count; i++) {
        if (gy_kind_of(l->at[i]) != GY_KIND_SLICES) continue;
        gy_value merged = gy_slices_merge(l->at[i]);
        parts[2 * i] = gy_slices_values(merged);
        parts[2 * i + 1] = gy_slices_indices(merged);
        selection_add(&s, &parts[2 * i]);
        selection_add(&s, &parts[2 * i + 1]);
    }
    exchange(&s, like, give_joined);
    for (int64_t i = 0; parts && i < l->count; i++)
        if (gy_kind_of(l->at[i]) == GY_KIND_SLICES)
            l->at[i] = gy_slices(parts[2 * i], parts[2 * i + 1], gy_slices_rows(l->at[i]));
}

/* ---- Sums over the whole batch

   Optimizers apply the replicas' weighted mean gradient. For that to be the gradient of a sum over
   all of them, each scales the gradient of its own part by its leverage. */

/* The rule gets ((parts, leverage), totals, cotangents). */
static gy_value lever(gy_trace *t, gy_value cotangents, gy_value leverage) {
    leaves l = leaves_of(t, cotangents);
    for (int64_t i = 0; i < l.count; i++)
        if (is_tensor(l.at[i])) l.at[i] = gy_mul(l.at[i], gy_cast(leverage, gy_dtype_of(l.at[i])));
    return GY_TUPLE(t, nest_of(&l), GY_NONE);
}

/* What follows a loss is the same on every replica, and so are the cotangents. */
static gy_value loss_rule(gy_trace *t, gy_value given, void *user) {
    (void)user;
    return lever(t, gy_at(given, 2), gy_at(gy_at(given, 0), 1));
}

/* A statistic goes into every replica's rows, so each has only its share of the cotangent. */
static gy_value statistic_rule(gy_trace *t, gy_value given, void *user) {
    (void)user;
    return lever(t, gy_replica_mean(gy_at(given, 2)), gy_at(gy_at(given, 0), 1));
}

/* Counts travel as floats, since with one batch on all replicas it is their mean that is wanted. */
static gy_value add_up_by(gy_value parts, gy_fn rule) {
    gy_trace *t = gy_trace_of(parts);
    leaves own = leaves_of(t, parts), sums = leaves_of(t, parts);
    for (int64_t i = 0; i < own.count && i < sums.count; i++) {
        if (!dtype_is_float(gy_dtype_of(own.at[i]))) own.at[i] = gy_cast(own.at[i], GY_F64);
        sums.at[i] = own.at[i];
    }
    sum_tensors(&sums, (site){.offer = {TOPIC_TOTALS}});
    gy_value leverage = own_number(t, give_leverage);
    leaves totals = leaves_of(t, gy_custom_gradient(GY_TUPLE(t, nest_of(&own), leverage),
                                                    nest_of(&sums), rule, NULL, NULL));
    for (int64_t i = 0; i < totals.count; i++) {
        gy_dtype dtype = gy_dtype_of(gy_at(parts, i));
        if (!dtype_is_float(dtype)) totals.at[i] = gy_cast(gy_round(totals.at[i]), dtype);
    }
    return nest_of(&totals);
}

static gy_value add_up(gy_value parts) { return add_up_by(parts, loss_rule); }

static gy_value mean_rule(gy_trace *t, gy_value given, void *user) {
    (void)t, (void)user;
    return gy_at(given, 2);
}

static gy_value mean_statistic_rule(gy_trace *t, gy_value given, void *user) {
    (void)t, (void)user;
    return gy_replica_mean(gy_at(given, 2));
}

static gy_value average_by(gy_value tuple, gy_fn rule) {
    leaves means = leaves_of(gy_trace_of(tuple), tuple);
    sum_tensors(&means, (site){.offer = {TOPIC_TOTALS}, .weighted = true});
    return gy_custom_gradient(tuple, nest_of(&means), rule, NULL, NULL);
}

static gy_value make_whole(gy_value tuple, spread mark) {
    return mark == SPREAD_PART ? add_up(tuple) : average_by(tuple, mean_rule);
}

static gy_value make_whole_statistics(gy_value tuple, spread mark) {
    return mark == SPREAD_PART ? add_up_by(tuple, statistic_rule)
                               : average_by(tuple, mean_statistic_rule);
}

static gy_value own_share(gy_trace *t) { return own_number(t, give_share); }

static gy_value join_tensor(gy_value x) {
    selection s = selection_new(gy_trace_of(x), 1);
    selection_add(&s, &x);
    exchange(&s, (site){.offer = {TOPIC_TOTALS}}, give_joined);
    return x;
}

void combine_begin_step(gy_value tensors, bool is_cut, survey *numbers) {
    spread_company company = {is_cut, numbers, join_tensor, own_share, make_whole_statistics};
    if (replica_has_company(gy_trace_of(tensors))) spread_begin_step(tensors, company);
}

gy_value combine_nothing(gy_value x) {
    return spread_knows_batch(gy_trace_of(x)) ? spread_mark(x, SPREAD_OWN) : x;
}

gy_value combine_statistics(gy_value sums) {
    gy_trace *t = gy_trace_of(sums);
    if (!replica_has_company(t)) return sums;
    if (trace_is_at_step(t)) return add_up_by(sums, statistic_rule);
    leaves l = leaves_of(t, sums);
    for (int64_t i = 0; i < l.count; i++) l.at[i] = combine_nothing(l.at[i]);
    return nest_of(&l);
}

gy_value combine_loss(gy_value loss) {
    return replica_has_company(gy_trace_of(loss)) ? spread_make_whole(loss, make_whole, true)
                                                  : loss;
}

gy_value combine_sum(gy_value losses, gy_value sum) {
    gy_trace *t = gy_trace_of(sum);
    if (!replica_has_company(t) || gy_shape_of(losses).rank == 0) return sum;
    if (!spread_knows_batch(t)) return spread_mark(sum, SPREAD_UNSURE);
    if (spread_of(sum) != SPREAD_PART) return sum;
    return spread_mark_whole(gy_at(add_up(GY_TUPLE(t, sum)), 0), true);
}

/* Outside a step the others may not come here at all, so the adding up is left to `combine_loss`.
   Nor are rows counted there, so even a plain mean needs it. */
void combine_mean(gy_value losses, gy_value *sum, gy_value *weight, bool is_plain) {
    gy_trace *t = gy_trace_of(*sum);
    if (!replica_has_company(t)) return;
    bool has_rows = spread_of(losses) == SPREAD_ROWS;
    if (!spread_knows_batch(t)) {
        if (gy_shape_of(losses).rank == 0 || !spread_can_be_made_whole(t)) return;
        *sum = spread_mark(*sum, SPREAD_PART);
        *weight = spread_mark(*weight, SPREAD_PART);
    } else if (is_plain) {
        if (has_rows) *sum = spread_mark(*sum, SPREAD_MEAN);
        if (has_rows) *weight = combine_nothing(*weight);
    } else if (spread_of(losses) != SPREAD_MIXED && (has_rows || trace_is_at_step(t))) {
        gy_value both = add_up(GY_TUPLE(t, *sum, *weight));
        *sum = spread_mark_whole(gy_at(both, 0), false);
        *weight = spread_mark_whole(gy_at(both, 1), false);
    }
}

/* ---- Gradients, results, and the user's own sums and means */

gy_value combine_gradients(gy_value gradients, uint64_t tag, const dial *rate) {
    gy_trace *t = gy_trace_of(gradients);
    if (!replica_has_company(t)) return gradients;
    leaves l = leaves_of(t, gradients);
    for (int64_t i = 0; i < l.count; i++) {
        const char *name = gy_path(gradients, i);
        l.at[i] = spread_make_whole(l.at[i], make_whole, true);
        tag = hash_bytes(tag + gy_kind_of(l.at[i]), name, strlen(name) + 1);
    }
    site like = {.offer = {TOPIC_GRADIENTS, tag}, .rate = rate, .weighted = true};
    sum_tensors(&l, like);
    join_slices(&l, like);
    return nest_of(&l);
}

gy_value combine_results(gy_trace *t, gy_value nest, joining joins) {
    trace_leave_batch(t);
    if (!replica_has_company(t) || gy_kind_of(nest) == GY_KIND_NONE) return nest;
    leaves l = leaves_of(t, nest), before = leaves_of(t, nest);
    selection s = selection_new(t, l.count);
    for (int64_t i = 0; i < l.count; i++) {
        if (!is_tensor(l.at[i])) continue;
        if (gy_shape_of(l.at[i]).rank == 0) {
            spread_note_report(l.at[i]);
            l.at[i] = spread_make_whole(l.at[i], make_whole, false);
        }
        selection_add(&s, &l.at[i]);
    }
    exchange(&s, (site){.offer = {TOPIC_RESULT}, .joins = joins}, give_joined);
    for (int64_t i = 0; i < before.count; i++)
        if (is_tensor(before.at[i]) && gy_is_literal(before.at[i])) l.at[i] = gy_literal(l.at[i]);
    return nest_of(&l);
}

static bool check_summands(const leaves *l, const char *op, bool weighted) {
    for (int64_t i = 0; i < l->count; i++) {
        if (gy_kind_of(l->at[i]) == GY_KIND_NONE) continue;
        gy_dtype dtype = is_tensor(l->at[i]) ? gy_dtype_of(l->at[i]) : GY_BOOL;
        if (dtype_is_float(dtype) || (!weighted && (dtype == GY_I32 || dtype == GY_I64))) continue;
        error e = {0};
        error_set(&e, GY_INVALID, "%s: each leaf must be a tensor of %s", op,
                  weighted ? "floats" : "floats, i32 or i64");
        trace_raise(l->t, &e);
        return false;
    }
    return true;
}

static gy_value reduce(gy_value nest, const char *op, bool weighted) {
    gy_trace *t = gy_trace_of(nest);
    if (!t) return nest;
    leaves l = leaves_of(t, nest), before = leaves_of(t, nest);
    if (!check_summands(&l, op, weighted)) return gy_fail(t, "");
    for (int64_t i = 0; i < l.count; i++) {
        if (!is_tensor(l.at[i])) continue;
        gy_dtype dtype = gy_dtype_of(l.at[i]);
        l.at[i] = gy_stop_gradient(
            gy_cast(spread_as_expected(l.at[i]), dtype == GY_I32 ? GY_I64 : dtype));
    }
    if (replica_has_company(t))
        sum_tensors(&l, (site){.offer = {TOPIC_VALUES}, .weighted = weighted});
    for (int64_t i = 0; i < before.count; i++) {
        if (!is_tensor(before.at[i])) continue;
        l.at[i] = gy_cast(l.at[i], gy_dtype_of(before.at[i]));
        if (spread_knows_batch(t)) l.at[i] = spread_mark_combined(l.at[i]);
    }
    return nest_of(&l);
}

gy_value gy_replica_sum(gy_value nest) { return reduce(nest, "replica_sum", false); }
gy_value gy_replica_mean(gy_value nest) { return reduce(nest, "replica_mean", true); }
