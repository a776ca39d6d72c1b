#include "train/lockstep.h"

#include <math.h>

#include "base/context.h"
#include "base/map.h"
#include "data/data.h"
#include "data/draw.h"
#include "data/iterator.h"
#include "data/traced.h"
#include "program/fingerprint.h"
#include "replicas/alike.h"
#include "replicas/combine.h"
#include "replicas/input_tiles.h"
#include "replicas/inputs.h"
#include "trace/spread.h"
#include "trace/steps.h"
#include "train/copies.h"
#include "train/pace.h"
#include "train/stepper.h"
#include "variables/naming.h"
#include "variables/weights.h"

/* The replica that the stepper keeps in step, or NULL. It is slow for a GPU to meet the host within
   a step, so a lone replica there steps as a plain context does, unless its batches need the roll
   call. */
static replica *in_lockstep(const stepper *r) {
    replica *self = replica_of(r->context);
    if (!self || !r->context->device || self->about.count > 1) return self;
    const gy_replica_config *c = self->about.config;
    return c->feed_hook || c->input_partition_count || c->initial_infeed_sleep_secs ? self : NULL;
}

void lockstep_reset(lockstep *l) {
    roll_call_close(&l->roll);
    arena_free(&l->survey.arena);
    l->needs_survey = false;
    l->surveyed = 0;
}

void lockstep_free(lockstep *l, const gy_allocator *allocator) {
    lockstep_reset(l);
    memory_free(allocator, l->tallies.data);
}

/* ---- Setting up */

bool lockstep_begin(stepper *r, int64_t steps) {
    replica *self = in_lockstep(r);
    if (!self && r->lockstep.roll.context) { /* it has outlasted the other replicas */
        stepper_drop_variants(r);
        lockstep_reset(&r->lockstep);
    }
    if (!self) return true;
    r->lockstep.done_before = 0;
    const int64_t terms[] = {steps, r->settings.trains, r->mode, r->iterator != NULL,
                             r->settings.trains ? step_of(r->global_step) : 0};
    enum { NEEDS_SETTING_UP = 1, NEEDS_COMPARING = 2 };
    likeness *data = r->iterator && self->about.count > 1 ? iterator_likeness(r->iterator) : NULL;
    int64_t needs = (r->lockstep.roll.context ? 0 : NEEDS_SETTING_UP) |
                    (data && *data == LIKENESS_UNKNOWN ? NEEDS_COMPARING : 0);
    offer o = {TOPIC_LOOP, hash_bytes(0, terms, sizeof terms), needs};
    if (!replica_meet(self, o, &r->error)) return false;
    for (int64_t i = 0; i < self->about.count; i++) needs |= replica_ticket(self, i)->number;
    if (needs & NEEDS_COMPARING && !inputs_compare(self, r->iterator, &r->error)) return false;
    if (needs & NEEDS_SETTING_UP) {
        stepper_drop_variants(r);
        lockstep_reset(&r->lockstep);
        if (!roll_call_open(&r->lockstep.roll, self, r->iterator, r->settings.trains, &r->error))
            return false;
    }
    r->lockstep.roll.has_same_batches = data && *data == LIKENESS_SAME;
    return true;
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
    replica *self = in_lockstep(r);
    if (!self || !r->settings.trains || has_stepped(r)) return true;
    bool may_differ = versions_of(r->context) != r->lockstep.versions;
    return replica_any(self, TOPIC_VARIABLES, &may_differ, &r->error) &&
           (!may_differ || copies_check(self, &r->error));
}

bool lockstep_check_program(stepper *r, const gy_program *program) {
    replica *self = in_lockstep(r);
    if (!self || self->about.count == 1) return true;
    return replica_meet(self, (offer){TOPIC_PROGRAM, program_fingerprint(program)}, &r->error);
}

/* ---- Looking for data */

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

bool lockstep_peek(stepper *r, atomic_bool *cancel, bool *found, error *e) {
    replica *self = in_lockstep(r);
    *found = true;
    if (r->iterator) {
        iterator_watch_cancel(r->iterator, cancel);
        bool peeked =
            (!self || sleep_once(self, cancel, e)) && iterator_peek(r->iterator, found, e);
        iterator_watch_cancel(r->iterator, NULL);
        if (!peeked) return false;
    }
    return replica_any(self, TOPIC_BATCH, found, e);
}

bool lockstep_has_data(stepper *r, bool *found, error *e) {
    replica *self = in_lockstep(r);
    *found = true;
    if (!self) return !r->iterator || iterator_peek(r->iterator, found, e);
    feed *roll = &r->lockstep.roll.feed;
    return (!r->iterator || sleep_once(self, r->call->cancel, e)) &&
           roll->peek(roll, NULL, found, e);
}

/* ---- The step */

/* A replica that has failed says so at this meeting, and then no other commits either. */
static bool vote(void *site, const gy_replica *self, const gy_tensor *operands, gy_tensor *results,
                 error *e) {
    (void)site, (void)operands, (void)results;
    replica *r = replica_still_there(self, e);
    return r && replica_meet(r, (offer){TOPIC_COMMIT}, e);
}

/* An eager step has the sizes of the batch at hand, all as plain numbers. */
static gy_shape traced_shape(const stepper *r, int leaf) {
    const roll_call *c = &r->lockstep.roll;
    return r->mode == MODE_EAGER ? c->tensors[leaf].shape : c->layout.leaves.at[leaf].shape;
}

/* The batch that the step gets in this trace, which in a trial may have other rows. */
static layout drawn_layout(const stepper *r, gy_trace *t) {
    const survey *s = &r->lockstep.survey;
    layout batch = r->lockstep.roll.layout;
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
    const replica *self = in_lockstep(r);
    l->is_withdrawn = false;
    if (!l->needs_survey) return true;
    int64_t rows = size_max(traced_shape(r, l->roll.leader).dims[0], 1);
    int64_t all_rows = size_mul(rows, self->about.count);
    if (r->mode == MODE_EAGER) {
        all_rows = l->roll.all_rows;
        uint64_t sizes = (uint64_t)all_rows;
        for (int i = 0; i < l->roll.layout.leaves.count; i++) {
            const gy_shape *shape = &l->roll.tensors[i].shape;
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
    const replica *self = in_lockstep(r);
    if (!self) return r->iterator ? draw_step_batch(t, r->iterator) : GY_NONE;
    const layout drawn_as = drawn_layout(r, t), *batch = &drawn_as;
    int count = batch->leaves.count;
    host_tensor *tensors = trace_scratch(t, count, sizeof *tensors);
    gy_entry *entries = trace_scratch(t, count + batch->nones.count, sizeof *entries);
    if (!tensors || !entries) return gy_fail(t, "");
    for (int i = 0; i < count; i++)
        tensors[i] = (host_tensor){batch->leaves.at[i].dtype,
                                   shape_without_symbols(batch->leaves.at[i].shape)};
    roll_call *roll = &r->lockstep.roll;
    trace_add_feed(t, &roll->feed);
    trace_vote(t, vote);
    gy_value drawn = trace_receive(t, SOURCE_STEP_BATCH, &roll->feed, tensors, count);
    combine_begin_step(drawn, !roll->has_same_batches,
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
    replica *self = in_lockstep(r);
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
    if (!in_lockstep(r) || gy_trace_status(t) != GY_OK) return result;
    alike_check_assigned(t);
    if (r->settings.host_call) refuse_scalars(t, result);
    bool broadcasts = input_mode_of(r->context, !r->settings.trains) == GY_BROADCAST;
    if (r->settings.trains || r->settings.reduce)
        result = combine_results(t, result, broadcasts ? JOIN_FIRST : JOIN_ALL);
    withdraw_if_doubtful(r, t);
    return result;
}

void lockstep_end(stepper *r) {
    replica *self = in_lockstep(r);
    if (!self) return;
    roll_call_rest(&r->lockstep.roll, self);
    if (has_stepped(r)) r->lockstep.versions = versions_of(r->context);
    r->lockstep.done_before = r->done;
}
