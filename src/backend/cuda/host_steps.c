/* The kernel's side of the steps that deal with the host; protocol.h has their forms. Only the
   whole grid does them. */
#include <inttypes.h>

#include "backend/cuda/call_forms.h"
#include "backend/cuda/protocol.h"
#include "backend/cuda/writer.h"

/* The tensors of one record. */
typedef struct tensor_list {
    const call_tensor *in;
    int count;
} tensor_list;

static int64_t head_bytes(tensor_list w) {
    int64_t words = RECORD_SIZES;
    for (int i = 0; i < w.count; i++) words += w.in[i].rank;
    return record_aligned(words * (int64_t)sizeof(int64_t));
}

static const char *record_bytes(c_writer *e, tensor_list w) {
    source sum = {e->arena};
    paste(&sum, spell(e->arena, "%" PRId64, head_bytes(w)));
    for (int i = 0; i < w.count; i++)
        paste(&sum, spell(e->arena, " + record_aligned(%s)", bytes_of(e, &w.in[i])));
    return sum.text ? sum.text : "";
}

/* ---- Tensors that come in */

static bool is_open(const host_source *from) {
    for (int i = 0; i < from->count; i++)
        for (int axis = 0; axis < from->tensors[i].shape.rank; axis++)
            if (from->tensors[i].shape.dims[axis] == GY_ANY) return true;
    return false;
}

/* Points the slots into the `record`. */
static void write_unpacking(c_writer *e, const call_work *w) {
    const host_source *from = w->node->attrs.payload;
    say(&e->body, "char *data = record + %" PRId64 ";",
        head_bytes((tensor_list){w->in, from->count}));
    for (int i = 0, word = RECORD_SIZES; i < from->count; i++) {
        const call_tensor *t = &w->in[i];
        for (int axis = 0; axis < t->rank; axis++, word++)
            if (from->tensors[i].shape.dims[axis] == GY_ANY)
                say(&e->body, "%s = ((int64_t *)record)[%d];", set(e, t->dims[axis]), word);
        say(&e->body, "%s = data;", set(e, t->base));
        say(&e->body, "data += record_aligned(%s);", bytes_of(e, t));
    }
}

static void write_fetch(kernel_writer *k, const call_work *w, const char *record) {
    c_writer *e = &k->e;
    say(&e->body, "char *record = fetch(l, &grid, %s, %s, %d);", record,
        is_open(w->node->attrs.payload) ? "0" : record_bytes(e, (tensor_list){w->in, w->count}),
        k->made.buffers++);
    say(&e->body, "if (!record) return;");
    say(&e->body, "barrier(&grid);");
    write_unpacking(e, w);
}

static void write_batch(kernel_writer *k, const step *s) {
    c_writer *e = &k->e;
    const host_source *from = s->call->node->attrs.payload;
    int number = from->feed;
    if (number >= MOST_FEEDS)
        error_set(e->arena->error, GY_INVALID,
                  "compile: a program on a GPU reads at most %d iterators", MOST_FEEDS);
    k->made.feeds = (int)size_max(k->made.feeds, number + 1);
    const char *lacks = spell(e->arena, "!knows_of_batch(l, &grid, &mail, %d)", number),
               *has = spell(e->arena, "has_batch(&mail, %d)", number),
               *taken = spell(e->arena, "mail.taken[%d]", number);
    bool asks = from->kind == SOURCE_HAS_BATCH;
    stop_if(k, s, asks ? lacks : spell(e->arena, "%s || !%s", lacks, has), "STOP_NO_BATCH", taken);
    if (asks)
        say(&e->body, "%s = (char *)&truth[%s];", set(e, s->call->in->base), has);
    else
        write_fetch(k, s->call,
                    spell(e->arena, "ring_entry(&l->batches[%d], %s++)", number, taken));
}

static void write_receive(kernel_writer *k, const step *s) {
    source_kind kind = ((const host_source *)s->call->node->attrs.payload)->kind;
    if (kind == SOURCE_INPUT) {
        say(&k->e.body, "char *record = l->inputs + ((int64_t *)l->inputs)[%d];", s->result);
        write_unpacking(&k->e, s->call);
    } else if (kind == SOURCE_RESULT) {
        write_fetch(k, s->call, "mail.result");
    } else {
        write_batch(k, s);
    }
}

/* ---- Tensors that go out */

/* Declares a `record` of the tensors, in the step's letter. */
static void write_posting(kernel_writer *k, const step *s, tensor_list w) {
    c_writer *e = &k->e;
    source *out = &e->body;
    say(out, "char *record = post(l, &grid, &mail, %d, %s);", s->number, record_bytes(e, w));
    say(out, "if (!record) return;");
    say(out, "char *data = record + %" PRId64 ";", head_bytes(w));
    for (int i = 0, word = RECORD_SIZES; i < w.count; i++) {
        const call_tensor *t = &w.in[i];
        for (int axis = 0; axis < t->rank; axis++)
            say(out, "if (!grid.rank) ((int64_t *)record)[%d] = %s;", word++,
                get_int(e, t->dims[axis]));
        if (t->base == SLOT_SELF)
            say(out, "if (!grid.rank) *(%ss *)data = %s;", c_type(t->dtype),
                get(e, slot_at(t->base, t->offset), t->dtype));
        else
            say(out, "copy_bytes(&grid, data, (char *)%s, %s);",
                pointer_to(e, t->dtype, t->base, t->offset), bytes_of(e, t));
        say(out, "data += record_aligned(%s);", bytes_of(e, t));
    }
}

static void write_send(kernel_writer *k, const step *s) {
    source *out = &k->e.body;
    const call_work *w = s->call;
    write_posting(k, s, (tensor_list){w->in, w->count});
    if (w->node->op == &op_result)
        say(out, "mail.next_result = record;");
    else if (((const host_callback *)w->node->attrs.payload)->shown_as)
        say(out, "mail.is_last = true;");
}

static void write_output(kernel_writer *k, const step *s) {
    say(&k->e.body, "int64_t *words = (int64_t *)(l->reports + 1);");
    say(&k->e.body, "if (!grid.rank) {");
    write_report(k, s);
    say(&k->e.body, "}");
}

/* ---- Questions */

/* Taking an answer begins with a barrier, so the readers of the last one have finished. */
static void write_question(kernel_writer *k, const step *s) {
    c_writer *e = &k->e;
    const call_work *w = s->call;
    const host_source *from = source_asked(s);
    int results = from ? from->count : 0;
    say(&e->body, "if (mail.questions >= l->answered) {");
    write_posting(k, s, (tensor_list){w->in + results, w->count - results});
    stop_if(k, s, "!ask(l, &grid, &mail, record)", "STOP_NO_ANSWER", "0");
    say(&e->body, "}");
    if (!from) return; /* nothing may fail after the vote, as making room for an answer could */
    say(&e->body, "char *record = take_answer(l, &grid, &mail, %d);", k->made.buffers++);
    say(&e->body, "if (!record) return;");
    write_unpacking(e, w);
}

static bool is_question(const kernel_writer *k, const step *s) {
    if (s->kind != STEP_RECEIVE) return s->kind == STEP_EXCHANGE;
    source_kind kind = source_asked(s)->kind;
    return k->made.asks && kind != SOURCE_INPUT && kind != SOURCE_RESULT;
}

/* ---- The end of a step */

static void write_commit(kernel_writer *k, const step *s) {
    c_writer *e = &k->e;
    bool is_step = ((const commit_targets *)s->origin->attrs.payload)->is_step;
    const char *trip = is_step ? spell(e->arena, "%s + %s", get_int(e, s->outer->loop.first_step),
                                       get_int(e, s->outer->loop.index))
                               : "0";
    say(&e->body, "send_letter(l, &grid, &mail, %d, %s);", s->number, trip);
    if (is_step) say(&e->body, "if (++mail.steps == l->steps) return;");
}

void write_host_step(kernel_writer *k, const step *s) {
    say(&k->e.body, "{");
    switch (is_question(k, s) ? STEP_EXCHANGE : s->kind) {
    case STEP_EXCHANGE: write_question(k, s); break;
    case STEP_RECEIVE: write_receive(k, s); break;
    case STEP_SEND: write_send(k, s); break;
    case STEP_OUTPUT: write_output(k, s); break;
    case STEP_DECIDE:
        say(&k->e.body, "read_news(l, &grid, &mail);");
        stop_if(k, s, "mail.news->cancels", "STOP_CANCELLED", "0");
        break;
    default: write_commit(k, s);
    }
    say(&k->e.body, "}");
}
