/* Lets a trace draw from an iterator. A draw belongs to its step, and is put back if the step
   fails. */
#include "data/draw.h"

#include "data/cursor.h"
#include "data/iterator.h"
#include "data/traced.h"
#include "trace/steps.h"

static void release_iterator(void *iterator) { gy_iterator_free(iterator); }

/* Has the trace keep the iterator. False if the trace has failed. */
static bool enlist(gy_trace *t, gy_iterator *it, const char *call) {
    error e;
    error_clear(&e);
    if (!it)
        error_set(&e, GY_INVALID, "%s: the iterator is NULL", call);
    else if (iterator_context(it) != gy_trace_context(t))
        error_set(&e, GY_INVALID, "%s: the iterator is from another context", call);
    if (e.status != GY_OK)
        trace_raise(t, &e);
    else if (trace_add_feed(t, iterator_feed(it)))
        trace_keep(t, iterator_retain(it), release_iterator);
    return gy_trace_status(t) == GY_OK;
}

static gy_value draw(gy_trace *t, gy_iterator *it, source_kind kind) {
    if (!enlist(t, it, "iterator_draw")) return gy_fail(t, "");
    const stage *s = iterator_stage(it);
    int count = s->layout.leaves.count;
    host_tensor *tensors = trace_scratch(t, count, sizeof *tensors);
    gy_entry *entries = trace_scratch(t, count + s->layout.nones.count, sizeof *entries);
    if (!tensors || !entries) return gy_fail(t, "");
    for (int i = 0; i < count; i++)
        tensors[i] = (host_tensor){s->spec[i].dtype, s->spec[i].shape, s->spec[i].bounds};
    gy_value drawn = trace_receive(t, kind, iterator_feed(it), tensors, count);
    for (int i = 0; i < count; i++) entries[i].value = gy_at(drawn, i);
    return layout_nest(&s->layout, t, entries);
}

gy_value gy_iterator_draw(gy_trace *t, gy_iterator *iterator) {
    return draw(t, iterator, SOURCE_BATCH);
}

gy_value draw_step_batch(gy_trace *t, gy_iterator *iterator) {
    return draw(t, iterator, SOURCE_STEP_BATCH);
}

gy_value gy_iterator_has_next(gy_trace *t, gy_iterator *iterator) {
    if (!enlist(t, iterator, "iterator_has_next")) return gy_fail(t, "");
    const host_tensor answer = {GY_BOOL};
    return gy_at(trace_receive(t, SOURCE_HAS_BATCH, iterator_feed(iterator), &answer, 1), 0);
}
