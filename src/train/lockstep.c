#include "train/lockstep.h"

#include <math.h>
#include <string.h>

#include "base/context.h"
#include "base/map.h"
#include "data/cursor.h"
#include "data/data.h"
#include "data/iterator.h"
#include "data/tensor.h"
#include "data/traced.h"
#include "program/fingerprint.h"
#include "replicas/alike.h"
#include "replicas/combine.h"
#include "replicas/inputs.h"
#include "replicas/tiles.h"
#include "trace/spread.h"
#include "trace/steps.h"
#include "train/copies.h"
#include "train/pace.h"
#include "train/stepper.h"
#include "variables/naming.h"
#include "variables/weights.h"

void lockstep_reset(lockstep *l) {
    arena_free(&l->arena);
    l->layout = (layout){0};
    l->tensors = NULL;
    arena_free(&l->survey.arena);
    l->needs_survey = false;
    l->surveyed = 0;
}

void lockstep_free(lockstep *l, const gy_allocator *allocator) {
    lockstep_reset(l);
    memory_free(allocator, l->borrowed.data);
    memory_free(allocator, l->tiles.data);
    memory_free(allocator, l->tallies.data);
}

/* ---- Setting up */

/* The first leaf that has an axis, which counts the rows of a batch; or -1. */
static int leading_leaf(const layout *l) {
    for (int i = 0; i < l->leaves.count; i++)
        if (l->leaves.at[i].shape.rank > 0) return i;
    return -1;
}

/* One shard's batches may all be full while another's last is short, yet all must compile the same
   step. For the same reason it is not told of bounds. */
static bool set_up(stepper *r, replica *self) {
    lockstep *l = &r->lockstep;
    const layout *own = r->iterator ? &iterator_stage(r->iterator)->layout : &(layout){0};
    int leader = r->iterator ? leading_leaf(own) : -1, count = own->leaves.count;
    int64_t rows = leader < 0 ? 0 : own->leaves.at[leader].shape.dims[0];
    lockstep_reset(l);
    l->arena = (arena){&r->context->allocator, &r->error};
    layout_include(&l->layout, &l->arena, "", own);
    l->batch = ARENA_NEW(&l->arena, gy_field, count);
    gy_tensor *tensors = ARENA_NEW(&l->arena, gy_tensor, count);
    if (r->iterator && r->error.status == GY_OK)
        tiles_check(self, own, r->settings.trains, &r->error);
    if (!replica_meet(self, (offer){TOPIC_INPUT, .number = rows}, &r->error)) return false;

    bool differ = false;
    for (int64_t i = 0; i < self->about.count; i++)
        differ |= replica_ticket(self, i)->number != rows;
    int64_t open_rows = layout_new_symbol(&l->layout);
    for (int i = 0; i < count; i++) {
        gy_spec *leaf = &l->layout.leaves.at[i];
        if (differ && leaf->shape.rank > 0 && leaf->shape.dims[0] == rows)
            leaf->shape.dims[0] = open_rows;
    }
    l->tensors = tensors;
    return true;
}

bool lockstep_begin(stepper *r, int64_t steps) {
    replica *self = replica_of(r->context);
    if (!self && r->lockstep.tensors) { /* it has outlasted the other replicas */
        stepper_drop_variants(r);
        lockstep_reset(&r->lockstep);
    }
    if (!self) return true;
    r->lockstep.done_before = 0;
    const int64_t terms[] = {steps, r->settings.trains, r->mode, r->iterator != NULL,
                             r->settings.trains ? step_of(r->global_step) : 0};
    enum { NEEDS_SETTING_UP = 1, NEEDS_COMPARING = 2 };
    likeness *data = r->iterator && self->about.count > 1 ? iterator_likeness(r->iterator) : NULL;
    int64_t needs = (r->lockstep.tensors ? 0 : NEEDS_SETTING_UP) |
                    (data && *data == LIKENESS_UNKNOWN ? NEEDS_COMPARING : 0);
    offer o = {TOPIC_LOOP, hash_bytes(0, terms, sizeof terms), needs};
    if (!replica_meet(self, o, &r->error)) return false;
    for (int64_t i = 0; i < self->about.count; i++) needs |= replica_ticket(self, i)->number;
    if (needs & NEEDS_COMPARING && !inputs_compare(self, r->iterator, &r->error)) return false;
    r->lockstep.has_same_batches = data && *data == LIKENESS_SAME;
    if (!(needs & NEEDS_SETTING_UP)) return true;
    stepper_drop_variants(r);
    return set_up(r, self);
}

static uint64_t versions_of(gy_context *context) {
    pthread_mutex_lock(&context->lock);
    naming_show(context, visit_here(context), NULL);
    const roster *all = context->roster;
    uint64_t sum = 0;
    for (int64_t i = 0; i < all->shown_count; i++)
        if (variable_is_trainable(all->shown[i])) sum += all->shown[i]->version;
    pthread_mutex_unlock(&context->lock);
    return sum;
}

static bool has_stepped(const stepper *r) { return r->done > r->lockstep.done_before; }

bool lockstep_check_variables(stepper *r) {
    replica *self = replica_of(r->context);
    if (!self || !r->settings.trains || has_stepped(r)) return true;
    bool may_differ = versions_of(r->context) != r->lockstep.versions;
    return replica_any(self, TOPIC_VARIABLES, &may_differ, &r->error) &&
           (!may_differ || copies_check(self, &r->error));
}

bool lockstep_check_program(stepper *r, const gy_program *program) {
    replica *self = replica_of(r->context);
    if (!self || self->about.count == 1) return true;
    return replica_meet(self, (offer){TOPIC_PROGRAM, program_fingerprint(program)}, &r->error);
}

/* ---- The roll call */

/* In naps with meetings between them, so that a cancel on any replica ends it. */
static bool sleep_once(replica *self, const atomic_bool *cancel, error *e) {
    int64_t seconds = self->about.config->initial_infeed_sleep_secs;
    if (self->has_slept || seconds == 0) return true;
    double end = pace_now() + (double)seconds;
    for (bool sleeps = true; sleeps;) {
        pace_sleep_until(fmin(end, pace_now() + 0.1), cancel, e);
        sleeps = pace_now() < end;
        if (!replica_any(self, TOPIC_PACE, &sleeps, e)) return false;
    }
    self->has_slept = true;
    return true;
}

static bool peek(stepper *r, const atomic_bool *cancel, bool *found, error *e) {
    replica *self = replica_of(r->context);
    *found = true;
    if (!r->iterator) return true;
    return (!self || sleep_once(self, cancel, e)) && iterator_peek(r->iterator, found, e);
}

bool lockstep_peek(stepper *r, atomic_bool *cancel, bool *found, error *e) {
    iterator_watch_cancel(r->iterator, cancel);
    bool peeked = peek(r, cancel, found, e);
    iterator_watch_cancel(r->iterator, NULL);
    return peeked && replica_any(replica_of(r->context), TOPIC_BATCH, found, e);
}

static bool apply_hook(stepper *r, const replica *self, error *e) {
    lockstep *l = &r->lockstep;
    int count = l->layout.leaves.count;
    for (int i = 0; i < count; i++)
        l->batch[i] = (gy_field){l->layout.leaves.at[i].path, l->tensors[i]};
    gy_status status = self->about.config->feed_hook(r->context, l->batch, count, self->team->user);
    if (!callback_succeeded(r->context, status, "feed_hook", e)) return false;
    for (int i = 0; i < count; i++) {
        const gy_spec *leaf = &l->layout.leaves.at[i];
        const gy_tensor *x = &l->batch[i].tensor;
        bool fits = x->dtype == leaf->dtype && x->shape.rank == leaf->shape.rank;
        for (int64_t axis = 0; fits && axis < x->shape.rank; axis++)
            fits = leaf->shape.dims[axis] < 0 || leaf->shape.dims[axis] == x->shape.dims[axis];
        if (!fits) error_set(e, GY_INVALID, "\"%s\" no longer fits the dataset's spec", leaf->path);
        if (!fits || !tensor_check(x, leaf->path, e)) {
            error_prepend(e, "feed_hook");
            return false;
        }
        l->tensors[i] = *x;
    }
    return true;
}

static int64_t rows_of(const lockstep *l) {
    int leader = leading_leaf(&l->layout);
    return !l->has_element ? 0 : leader < 0 ? 1 : l->tensors[leader].shape.dims[0];
}

static bool look_ahead(stepper *r, const replica *self, error *e) {
    lockstep *l = &r->lockstep;
    if (!peek(r, r->call->cancel, &l->has_element, e)) return false;
    if (!l->has_element || !r->iterator) return true;
    const cell *cells = iterator_peeked(r->iterator);
    for (int i = 0; i < l->layout.leaves.count; i++) l->tensors[i] = cells[i].tensor;
    return !self->about.config->feed_hook || rows_of(l) == 0 || apply_hook(r, self, e);
}

static bool borrow(stepper *r, replica *self, int64_t lender, error *e) {
    lockstep *l = &r->lockstep;
    int count = l->layout.leaves.count;
    if (!replica_gather(self, (offer){TOPIC_BATCH}, l->tensors,
                        self->about.index == lender ? count : 0, e))
        return false;
    if (!l->is_idle) return true;
    const parcel *lent = replica_parcel(self, lender);
    int64_t bytes = replica_ticket(self, lender)->parcel_bytes;
    if (parcel_count(lent) != count)
        return error_set(e, GY_INVALID, "the replicas' batches have different leaves");
    if (!scratch_reserve(&l->borrowed, &r->context->allocator, bytes, e)) return false;
    const parcel *copy = memcpy(l->borrowed.data, lent, (size_t)bytes);
    for (int i = 0; i < count; i++) {
        l->tensors[i] = parcel_tensor(copy, i);
        const gy_spec *leaf = &l->layout.leaves.at[i];
        if (l->tensors[i].dtype != leaf->dtype || l->tensors[i].shape.rank != leaf->shape.rank)
            return error_set(e, GY_INVALID, "the replicas' batches differ in \"%s\"", leaf->path);
    }
    return true;
}

/* If the only batches are empty ones, they count as one row each, as there is nothing to borrow. */
static bool call_roll(stepper *r, replica *self, error *e) {
    lockstep *l = &r->lockstep;
    if (l->has_called_roll) return true;
    if (!look_ahead(r, self, e)) return false;
    self->weight = rows_of(l);
    self->has_same_batch = l->has_same_batches;
    if (!replica_meet(self, (offer){TOPIC_BATCH, .number = l->has_element}, e)) return false;

    int64_t first_busy = -1, first_fed = -1, busy = 0;
    l->all_rows = 0;
    for (int64_t i = self->about.count - 1; i >= 0; i--) {
        const ticket *other = replica_ticket(self, i);
        l->all_rows += other->weight;
        if (other->weight > 0) first_busy = i;
        if (other->number) first_fed = i;
        busy += other->weight > 0;
    }
    if (busy == 0) self->weight = l->has_element;
    l->has_ended = first_fed < 0;
    l->is_idle = self->weight == 0;
    l->has_called_roll = l->has_ended || busy == self->about.count ||
                         borrow(r, self, busy ? first_busy : first_fed, e);
    return l->has_called_roll;
}

bool lockstep_has_data(stepper *r, bool *found, error *e) {
    replica *self = replica_of(r->context);
    if (!self) return peek(r, r->call->cancel, found, e);
    *found = call_roll(r, self, e) && !r->lockstep.has_ended;
    return e->status == GY_OK;
}

/* ---- The step */

static bool give_batch(void *user, gy_tensor *tensors, error *e) {
    stepper *r = user;
    lockstep *l = &r->lockstep;
    replica *self = replica_still_of(r->context, e);
    if (!self || !call_roll(r, self, e)) return false;
    if (l->has_ended) return error_set(e, GY_END_OF_DATA, "the data of all replicas has ended");
    l->has_drawn = true;
    if (r->iterator && l->has_element && !iterator_draw(r->iterator, NULL, e)) return false;
    for (int i = 0; i < l->layout.leaves.count; i++) tensors[i] = l->tensors[i];
    return tiles_load(self, &l->layout, tensors, &l->tiles, e);
}

static bool vote(void *user, error *e) {
    stepper *r = user;
    return !r->lockstep.has_drawn || replica_meet(replica_of(r->context), (offer){TOPIC_COMMIT}, e);
}

static void settle(void *user, bool committed) {
    stepper *r = user;
    lockstep *l = &r->lockstep;
    if (!l->has_drawn) return;
    if (r->iterator) iterator_settle(r->iterator, committed);
    l->has_drawn = l->has_called_roll = false;
}

/* An eager step has the sizes of the batch at hand, all as plain numbers. */
static gy_shape traced_shape(const stepper *r, int leaf) {
    const lockstep *l = &r->lockstep;
    return r->mode == MODE_EAGER ? l->tensors[leaf].shape : l->layout.leaves.at[leaf].shape;
}

/* The batch that the step gets in this trace, which in a trial may have other rows. */
static layout drawn_layout(const stepper *r, gy_trace *t) {
    const survey *s = &r->lockstep.survey;
    layout batch = r->lockstep.layout;
    gy_spec *leaves = s->trial ? trace_scratch(t, batch.leaves.count, sizeof *leaves) : NULL;
    if (!leaves) return batch;
    for (int i = 0; i < batch.leaves.count; i++) {
        leaves[i] = batch.leaves.at[i];
        gy_shape *shape = &leaves[i].shape;
        *shape = traced_shape(r, i);
        if (shape->rank > 0 && shape->dims[0] == s->rows) shape->dims[0] = s->trial->rows;
    }
    batch.leaves.at = leaves;
    return batch;
}

static bool try_out(stepper *r, survey_trial *one, gy_status (*rehearse)(stepper *r)) {
    r->lockstep.survey.trial = one;
    one->has_failed = rehearse(r) != GY_OK;
    r->lockstep.survey.trial = NULL;
    return r->error.status == GY_OK;
}

/* A replica that has all the rows by itself still needs another number of them to compare with. */
bool lockstep_survey(stepper *r, gy_status (*rehearse)(stepper *r)) {
    lockstep *l = &r->lockstep;
    const replica *self = replica_of(r->context);
    l->is_withdrawn = false;
    if (!l->needs_survey) return true;
    int64_t rows = size_max(traced_shape(r, leading_leaf(&l->layout)).dims[0], 1);
    int64_t all_rows = size_mul(rows, self->about.count);
    if (r->mode == MODE_EAGER) {
        all_rows = l->all_rows;
        uint64_t sizes = (uint64_t)all_rows;
        for (int i = 0; i < l->layout.leaves.count; i++) {
            const gy_shape *shape = &l->tensors[i].shape;
            sizes = hash_bytes(sizes, shape->dims, (size_t)shape->rank * sizeof *shape->dims);
        }
        if (sizes == l->surveyed) return true;
        l->surveyed = sizes;
    }
    arena_free(&l->survey.arena);
    l->survey = (survey){{&r->context->allocator, &r->error}, rows, all_rows};
    survey_trial own = {rows}, other = {all_rows > rows ? all_rows : size_mul(rows, 2)};
    if (try_out(r, &own, rehearse) && try_out(r, &other, rehearse))
        survey_conclude(&l->survey, &own, &other);
    if (r->error.status != GY_OK) l->surveyed = 0;
    return r->error.status == GY_OK;
}

gy_value lockstep_draw(stepper *r, gy_trace *t) {
    const replica *self = replica_of(r->context);
    if (!self) return r->iterator ? gy_iterator_draw(t, r->iterator) : GY_NONE;
    const layout drawn_as = drawn_layout(r, t), *batch = &drawn_as;
    int count = batch->leaves.count;
    source_tensor *tensors = trace_scratch(t, count, sizeof *tensors);
    gy_entry *entries = trace_scratch(t, count + batch->nones.count, sizeof *entries);
    if (!tensors || !entries) return gy_fail(t, "");
    for (int i = 0; i < count; i++)
        tensors[i] = (source_tensor){batch->leaves.at[i].dtype,
                                     shape_without_symbols(batch->leaves.at[i].shape)};
    trace_settle(t, settle, r);
    trace_veto(t, vote, r);
    gy_value drawn = trace_source(t, tensors, count, give_batch, r);
    trace_mute_calls(t, &r->lockstep.is_idle);
    combine_begin_step(drawn, !r->lockstep.has_same_batches,
                       r->lockstep.needs_survey ? &r->lockstep.survey : NULL);
    for (int i = 0; i < count; i++) {
        gy_shape parts = tiles_of(self, &batch->leaves.at[i]);
        entries[i].value = parts.rank ? trace_partition(gy_at(drawn, i), parts) : gy_at(drawn, i);
    }
    return layout_nest(batch, t, entries);
}

static void refuse_scalars(gy_trace *t, gy_value result) {
    gy_value leaves = gy_flatten(t, result);
    for (int64_t i = 0; i < gy_length(leaves); i++) {
        gy_value leaf = gy_at(leaves, i);
        if (gy_kind_of(leaf) != GY_KIND_TENSOR || gy_shape_of(leaf).rank > 0) continue;
        error e = {0};
        error_set(&e, GY_INVALID,
                  "host_call: the replicas' tensors are joined along axis 0, but \"%s\" in the "
                  "step's result is a scalar",
                  gy_path(result, i));
        trace_raise(t, &e);
    }
}

/* Eager steps may differ in their rows, and so in their doubts. */
static void withdraw_if_doubtful(stepper *r, gy_trace *t) {
    lockstep *l = &r->lockstep;
    replica *self = replica_of(r->context);
    if (l->needs_survey || self->about.count == 1 || gy_trace_status(t) != GY_OK) return;
    bool doubts = spread_wants_survey(t);
    error e = {0};
    if (gy_trace_is_eager(t) && !replica_any(self, TOPIC_COMMIT, &doubts, &e)) {
        trace_raise(t, &e);
    } else if (doubts) {
        l->needs_survey = l->is_withdrawn = true;
        gy_fail(t, "the step is to be surveyed");
    }
}

gy_value lockstep_result(stepper *r, gy_trace *t, gy_value result) {
    if (!replica_of(r->context) || gy_trace_status(t) != GY_OK) return result;
    trace_mute_calls(t, NULL);
    alike_check_assigned(t);
    if (r->settings.host_call) refuse_scalars(t, result);
    bool broadcasts = input_mode_of(r->context, !r->settings.trains) == GY_BROADCAST;
    if (r->settings.trains || r->settings.reduce)
        result = combine_results(t, result, broadcasts ? JOIN_FIRST : JOIN_ALL);
    withdraw_if_doubtful(r, t);
    return result;
}

void lockstep_end(stepper *r) {
    replica *self = replica_of(r->context);
    if (!self) return;
    self->weight = 1;
    self->has_same_batch = false;
    r->lockstep.has_called_roll = false;
    if (has_stepped(r)) r->lockstep.versions = versions_of(r->context);
    r->lockstep.done_before = r->done;
}
