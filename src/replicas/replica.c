#include "replicas/replica.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

/* Where a replica is when it comes for each topic, and what differs if the tags do. */
static const struct {
    const char *place, *difference;
} topics[] = {
    [TOPIC_INPUT] = {"setting up its input", "the batch size or the mode of the input"},
    [TOPIC_CONTROLLER] = {"making a controller", "the controller's options"},
    [TOPIC_PROGRAM] =
        {"compiling a step",
         "the model: their steps compile to different programs, or capture different arrays"},
    [TOPIC_VARIABLES] = {"comparing variables"},
    [TOPIC_PACE] = {"reading the clock"},
    [TOPIC_LOOP] = {"beginning a loop",
                    "the number of steps, the global step or the loop's options"},
    [TOPIC_READ] = {"reading from a shared input"},
    [TOPIC_BATCH] = {"beginning a step"},
    [TOPIC_GRADIENTS] = {"applying gradients", "the optimizer, or which gradients there are"},
    [TOPIC_VALUES] = {"in a sum or a mean over the replicas", "the shapes in a sum or a mean"},
    [TOPIC_TOTALS] = {"in a loss or a batch norm over the whole batch",
                      "the shapes in a loss or a batch norm over the whole batch"},
    [TOPIC_RESULT] = {"handing in a step's result", "the form of a step's result"},
    [TOPIC_COMMIT] = {"ending a step"},
    [TOPIC_METRICS] = {"ending a loop"},
    [TOPIC_ROUND] = {"ending an epoch or a round"},
    [TOPIC_CHECKPOINT] = {"at a checkpoint", "the step of a checkpoint"},
    [TOPIC_END_OF_CALL] = {"ending a call", "whether the data has ended"},
    [TOPIC_RETURN] = {"returning"},
};

replica *replica_still_there(const gy_replica *self, error *e) {
    if (!self)
        error_set(e, GY_INVALID, "this was made to run with other replicas, which have returned");
    return (replica *)self;
}

const ticket *replica_ticket(const replica *r, int64_t index) {
    return &r->team->tickets[r->bank][index];
}

const void *replica_pointer(const replica *r, int seat) {
    return r->team->replicas[seat].pointers[r->bank];
}

double replica_share(const replica *r, int64_t index) {
    int64_t total = 0;
    for (int64_t i = 0; i < r->about.count; i++) total += replica_ticket(r, i)->weight;
    return (double)replica_ticket(r, index)->weight / (double)size_max(total, 1);
}

/* ---- Between hosts */

static bool has_link(const replica *r) { return r->about.hosts > 1; }

static void gather_at_offsets(team *t, void *buffer) {
    if (t->link_status == GY_OK)
        t->link_status = t->link.all_gather(t->link.user, buffer, t->offsets);
}

void team_all_gather(team *t, void *buffer, int64_t bytes_each) {
    for (int64_t host = 0; host <= t->link.hosts; host++) t->offsets[host] = host * bytes_each;
    gather_at_offsets(t, buffer);
}

static bool fail_together(replica *r, const error *verdict, error *e) {
    if (r->depth > 0 || r->is_over) r->failure = *verdict;
    *e = *verdict;
    return false;
}

/* The second wait keeps the first replica from using the link again before all have seen this. */
bool replica_sync(replica *r, error *e) {
    barrier_wait(&r->team->barrier);
    if (!has_link(r)) return true;
    gy_status status = r->team->link_status;
    barrier_wait(&r->team->barrier);
    if (status == GY_OK) return true;
    r->is_over = true;
    error verdict = {0};
    error_set(&verdict, status, "host %" PRId64 " has lost touch with the others", r->about.host);
    return fail_together(r, &verdict, e);
}

/* ---- The verdict */

/* The first that has failed, where any error counts before a cancel; or -1. */
static int64_t find_culprit(const replica *r, bool *is_alone) {
    int64_t culprit = -1, failures = 0;
    for (int64_t i = r->about.count - 1; i >= 0; i--) {
        gy_status status = (gy_status)replica_ticket(r, i)->status;
        failures += status != GY_OK;
        bool yields = status == GY_CANCELLED && culprit >= 0 &&
                      replica_ticket(r, culprit)->status != GY_CANCELLED;
        if (status != GY_OK && !yields) culprit = i;
    }
    *is_alone = failures < r->about.count;
    return culprit;
}

static bool hear_failure(replica *r, int64_t culprit, bool names_it, error *e) {
    team *t = r->team;
    if (r->about.index == culprit) t->announcement = *e;
    barrier_wait(&t->barrier);
    if (has_link(r) && r->seat == 0) {
        for (int64_t host = 0; host <= r->about.hosts; host++)
            t->offsets[host] = host > culprit / t->seats ? (int64_t)sizeof t->announcement : 0;
        gather_at_offsets(t, &t->announcement);
    }
    if (!replica_sync(r, e)) return false;
    error verdict = t->announcement;
    if (names_it) {
        error_clear(&verdict);
        error_set(&verdict, t->announcement.status, "replica %" PRId64 ": %s", culprit,
                  t->announcement.message);
    }
    return fail_together(r, &verdict, e);
}

static bool judge(replica *r, error *e) {
    for (int64_t i = 0; i < r->about.count; i++)
        r->is_over |= replica_ticket(r, i)->topic == TOPIC_RETURN;
    bool is_alone;
    int64_t culprit = find_culprit(r, &is_alone);
    if (culprit >= 0) return hear_failure(r, culprit, is_alone, e);

    const ticket *first = replica_ticket(r, 0);
    for (int64_t i = 1; i < r->about.count; i++) {
        const ticket *other = replica_ticket(r, i);
        if (other->topic == first->topic && other->tag == first->tag) continue;
        error verdict = {0};
        if (other->topic == first->topic)
            error_set(&verdict, GY_INVALID, "replicas 0 and %" PRId64 " disagree on %s", i,
                      topics[first->topic].difference);
        else
            error_set(&verdict, GY_INVALID,
                      "the replicas are out of step: 0 is %s, while %" PRId64 " is %s",
                      topics[first->topic].place, i, topics[other->topic].place);
        if (first->topic == TOPIC_TOTALS || other->topic == TOPIC_TOTALS)
            error_append(&verdict, ". A loop or a branch around a summed or masked loss must take "
                                   "the same course on all; or take the loss after it");
        return fail_together(r, &verdict, e);
    }
    return true;
}

/* ---- Meetings */

/* This takes a system call, so it is done once for a whole call and not at each of its meetings. */
static void notice_fork(replica *r) {
    if (r->depth > 0 || r->about.count == 1 || r->team->process == getpid()) return;
    r->is_over = true;
    error_set(&r->failure, GY_INVALID,
              "a forked child cannot meet the other replicas; give it a context of its own");
}

static bool meet(replica *r, offer o, int64_t parcel_bytes, error *e) {
    notice_fork(r);
    if (r->failure.status != GY_OK) {
        if (e->status != r->failure.status) *e = r->failure;
        return false;
    }
    team *t = r->team;
    r->bank ^= 1;
    r->pointers[r->bank] = o.pointer;
    ticket *tickets = t->tickets[r->bank];
    tickets[r->about.index] =
        (ticket){o.topic, e->status, o.tag, o.number, r->weight, parcel_bytes};
    barrier_wait(&t->barrier);
    if (has_link(r) && r->seat == 0)
        team_all_gather(t, tickets, t->seats * (int64_t)sizeof *tickets);
    return (!has_link(r) || replica_sync(r, e)) && judge(r, e);
}

bool replica_meet(replica *r, offer o, error *e) {
    return r ? meet(r, o, 0, e) : e->status == GY_OK;
}

bool replica_any(replica *r, topic about, bool *flag, error *e) {
    if (!replica_meet(r, (offer){about, .number = *flag}, e)) return false;
    for (int64_t i = 0; r && i < r->about.count; i++) *flag |= replica_ticket(r, i)->number != 0;
    return true;
}

void replica_enter(replica *r) {
    if (!r) return;
    notice_fork(r);
    r->depth++;
}

bool replica_leave(replica *r, error *e) {
    if (!r) return e->status == GY_OK;
    bool ran_dry = e->status == GY_END_OF_DATA;
    error none;
    error_clear(&none);
    if (!replica_meet(r, (offer){TOPIC_END_OF_CALL, ran_dry}, ran_dry ? &none : e) && ran_dry)
        *e = none;
    if (--r->depth == 0 && !r->is_over) error_clear(&r->failure);
    return e->status == GY_OK;
}

/* ---- Parcels */

static int64_t bytes_before(const replica *r, int64_t index) {
    int64_t bytes = 0;
    for (int64_t i = 0; i < index; i++) bytes += replica_ticket(r, i)->parcel_bytes;
    return bytes;
}

const parcel *replica_parcel(const replica *r, int64_t index) {
    if (!replica_ticket(r, index)->parcel_bytes) return NULL;
    const team *t = r->team;
    return (const void *)(has_link(r) ? t->inbox.data + bytes_before(r, index)
                                      : t->replicas[index].outboxes[r->bank].data);
}

static void send_parcels(const replica *r) {
    team *t = r->team;
    int64_t offset = 0;
    for (int64_t i = 0; i < r->about.count; i++) {
        int64_t bytes = replica_ticket(r, i)->parcel_bytes;
        if (i % t->seats == 0) t->offsets[i / t->seats] = offset;
        if (i / t->seats == r->about.host && bytes)
            memcpy(t->inbox.data + offset, t->replicas[i % t->seats].outboxes[r->bank].data,
                   (size_t)bytes);
        offset += bytes;
    }
    t->offsets[r->about.hosts] = offset;
    gather_at_offsets(t, t->inbox.data);
}

/* A host that has to make room may fail to, so all then meet once more before anything is sent. */
bool replica_gather(replica *r, offer o, const gy_tensor *tensors, int64_t count, error *e) {
    const gy_allocator *allocator = &r->context->allocator;
    for (;;) {
        bool packs = e->status == GY_OK && r->failure.status == GY_OK;
        int64_t own = packs ? parcel_pack(&r->outboxes[!r->bank], allocator, tensors, count, e) : 0;
        if (!meet(r, o, own, e)) return false;
        int64_t all = has_link(r) ? bytes_before(r, r->about.count) : 0;
        if (all == 0) return true;
        if (all <= r->inbox_bytes) break;
        all = size_add(all, all / 2);
        if (r->seat == 0) scratch_reserve(&r->team->inbox, allocator, all, e);
        if (!meet(r, o, 0, e)) return false;
        r->inbox_bytes = all;
    }
    if (r->seat == 0) send_parcels(r);
    return replica_sync(r, e);
}
