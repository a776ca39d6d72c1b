/* Drawing from an iterator inside a trace. */
#include "base/context.h"
#include "data/cursor.h"
#include "data/iterator.h"
#include "data/traced.h"
#include "trace/steps.h"

/* One place in a trace that uses an iterator, and what it last gave. */
typedef struct site {
    gy_iterator *iterator;
    element spare;
    bool found;
    atomic_bool *cancel; /* of the run that is calling; NULL in an eager trace */
} site;

static void site_free(void *user) {
    site *at = user;
    gy_iterator *it = at->iterator;
    element_free(iterator_stage(it), &at->spare);
    memory_free(&iterator_context(it)->allocator, at);
    gy_iterator_free(it);
}

static void settle(void *iterator, bool committed) { iterator_settle(iterator, committed); }
static void release_iterator(void *iterator) { gy_iterator_free(iterator); }

/* Reads ahead, for no longer than the run is wanted. A trainer watches its own iterator already. */
static bool look_ahead(site *at, error *e) {
    atomic_bool *watched = iterator_watch_cancel(at->iterator, at->cancel);
    if (watched) iterator_watch_cancel(at->iterator, watched);
    bool looked = iterator_peek(at->iterator, &at->found, e);
    iterator_watch_cancel(at->iterator, watched);
    if (e->status == GY_CANCELLED && at->cancel && !watched) atomic_store(at->cancel, false);
    return looked;
}

static bool give_element(void *user, gy_tensor *tensors, error *e) {
    site *at = user;
    if (!look_ahead(at, e)) return false;
    const cell *cells = iterator_draw(at->iterator, &at->spare, e);
    int count = cells ? iterator_stage(at->iterator)->layout.leaves.count : 0;
    for (int i = 0; i < count; i++) tensors[i] = cells[i].tensor;
    return cells != NULL;
}

static bool give_whether_found(void *user, gy_tensor *tensors, error *e) {
    site *at = user;
    tensors->data = &at->found;
    return look_ahead(at, e);
}

/* Has the trace keep the iterator, and end its steps for it. False if the trace has failed. */
static bool enlist(gy_trace *t, gy_iterator *it, const char *call) {
    error e;
    error_clear(&e);
    if (!it)
        error_set(&e, GY_INVALID, "%s: the iterator is NULL", call);
    else if (iterator_context(it) != gy_trace_context(t))
        error_set(&e, GY_INVALID, "%s: the iterator is from another context", call);
    if (e.status != GY_OK)
        trace_raise(t, &e);
    else if (trace_settle(t, settle, it))
        trace_keep(t, iterator_retain(it), release_iterator);
    return gy_trace_status(t) == GY_OK;
}

static gy_value read_at_new_site(gy_trace *t, gy_iterator *it, const source_tensor *tensors,
                                 int count, source_fn fn) {
    error e;
    error_clear(&e);
    site *at = memory_zeroed(&iterator_context(it)->allocator, sizeof *at, &e);
    if (!at) return trace_raise(t, &e);
    at->iterator = iterator_retain(it);
    gy_value read = trace_slow_source(t, tensors, count, fn, at, &at->cancel);
    trace_keep_for_runs(t, at, site_free);
    return read;
}

gy_value gy_iterator_draw(gy_trace *t, gy_iterator *iterator) {
    if (!enlist(t, iterator, "iterator_draw")) return gy_fail(t, "");
    const stage *s = iterator_stage(iterator);
    int count = s->layout.leaves.count;
    source_tensor *tensors = trace_scratch(t, count, sizeof *tensors);
    gy_entry *entries = trace_scratch(t, count + s->layout.nones.count, sizeof *entries);
    if (!tensors || !entries) return gy_fail(t, "");
    for (int i = 0; i < count; i++)
        tensors[i] = (source_tensor){s->spec[i].dtype, s->spec[i].shape, s->spec[i].bounds};
    gy_value drawn = read_at_new_site(t, iterator, tensors, count, give_element);
    for (int i = 0; i < count; i++) entries[i].value = gy_at(drawn, i);
    return layout_nest(&s->layout, t, entries);
}

gy_value gy_iterator_has_next(gy_trace *t, gy_iterator *iterator) {
    if (!enlist(t, iterator, "iterator_has_next")) return gy_fail(t, "");
    return gy_at(read_at_new_site(t, iterator, &(source_tensor){GY_BOOL}, 1, give_whether_found),
                 0);
}
