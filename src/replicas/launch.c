/* Starts a host's replicas, each with a thread and a context, and sees them out. */
#include <stdio.h>
#include <unistd.h>

#include "base/thread.h"
#include "device/device.h"
#include "replicas/config.h"
#include "replicas/hosts.h"
#include "replicas/launcher.h"
#include "replicas/replica.h"

typedef struct launch {
    team team; /* first, so that a replica can find the rest */
    const gy_context *origin;
    job_name name;
    gy_replica_fn fn;

    /* No replica begins until all exist, on every host. */
    pthread_mutex_t gate;
    bool goes_ahead;
    pthread_t *threads;
    int started;
} launch;

typedef struct device_name {
    char text[32];
} device_name;

/* The replicas of a machine take its GPUs in turn, from the origin's on. */
static device_name device_for(const launch *l, int seat) {
    const device *first = l->origin->device;
    const team *t = &l->team;
    device_name name = {"cpu"};
    int64_t place = (t->link.hosts > 1 ? launcher_local_rank() : 0) * t->seats + seat;
    if (first)
        (void)snprintf(name.text, sizeof name.text, "cuda:%d",
                       (int)((first->ordinal + place) % first->count));
    return name;
}

static bool replica_open(launch *l, int seat, error *e) {
    team *t = &l->team;
    const gy_context *origin = l->origin;
    replica *r = &t->replicas[seat];
    r->about = (gy_replica){t->link.host * t->seats + seat, t->config.num_shards, t->link.host,
                            t->link.hosts, &t->config};
    r->team = t;
    r->seat = seat;
    r->weight = 1;
    device_name name = device_for(l, seat);
    gy_context_options options = {sizeof options,
                                  .threads = t->config.num_cores_per_replica,
                                  .seed = origin->seed,
                                  .allocator = &origin->allocator,
                                  .device = name.text,
                                  .instruction_set = gy_context_instruction_set(origin),
                                  .keep_denormals = origin->keep_denormals,
                                  .native = origin->native,
                                  .profile = origin->profile != NULL,
                                  .fixed_seed = origin->seed_is_fixed ? GY_ON : GY_OFF};
    gy_status status = gy_context_new(&options, &r->context);
    if (status != GY_OK) return error_set(e, status, "%s", gy_context_message(r->context));
    if (origin->device) r->context->device->is_shared = t->seats > origin->device->count;
    r->context->replica = &r->about;
    r->context->replica_index = (uint16_t)r->about.index;
    return true;
}

static bool team_open(launch *l, error *e) {
    team *t = &l->team;
    const gy_allocator *allocator = &l->origin->allocator;
    size_t count = (size_t)t->config.num_shards, seats = count / (size_t)t->link.hosts;
    t->replicas = memory_zeroed(allocator, seats * sizeof(replica), e);
    t->tickets[0] = memory_zeroed(allocator, 2 * count * sizeof(ticket), e);
    t->offsets = memory_new(allocator, (size_t)(t->link.hosts + 1) * sizeof(int64_t), e);
    l->threads = memory_new(allocator, seats * sizeof(pthread_t), e);
    if (e->status != GY_OK) return false;
    t->process = getpid();
    t->seats = (int)seats;
    t->tickets[1] = t->tickets[0] + count;
    for (int seat = 0; seat < t->seats; seat++)
        if (!replica_open(l, seat, e)) return false;
    return barrier_open(&t->barrier, t->seats, e);
}

static void team_close(launch *l) {
    team *t = &l->team;
    const gy_allocator *allocator = &l->origin->allocator;
    for (replica *r = t->replicas; r && r < t->replicas + t->seats; r++) {
        if (r->context) r->context->replica = NULL;
        gy_context_free(r->context);
        memory_free(allocator, r->outboxes[0].data);
        memory_free(allocator, r->outboxes[1].data);
    }
    barrier_close(&t->barrier);
    void *owned[] = {t->replicas, t->tickets[0], t->offsets, t->inbox.data, l->threads};
    for (size_t i = 0; i < sizeof owned / sizeof *owned; i++) memory_free(allocator, owned[i]);
}

/* Leaves the outcome, which is that of all, in the replica's `failure`. */
static void run_replica(replica *r) {
    const launch *l = (const launch *)r->team;
    gy_status status = l->fn(r->context, l->team.user);
    error e = {0};
    if (status != GY_OK)
        error_set(&e, status, "%s",
                  r->context->last.status == status ? gy_context_message(r->context)
                  : status == GY_CANCELLED          ? "cancelled"
                                                    : "its function failed");
    replica_meet(r, (offer){TOPIC_RETURN}, &e);
}

static void *run_thread(void *argument) {
    replica *r = argument;
    launch *l = (launch *)r->team;
    pthread_mutex_lock(&l->gate);
    pthread_mutex_unlock(&l->gate);
    if (l->goes_ahead) run_replica(r);
    return NULL;
}

/* A replica traces, which recurses, so it gets the stack that a main thread has. */
static void start_threads(launch *l, error *e) {
    enum { STACK_BYTES = 8 << 20 };
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes) == 0) {
        (void)pthread_attr_setstacksize(&attributes, STACK_BYTES);
        while (l->started + 1 < l->team.seats &&
               thread_start(&l->threads[l->started], &attributes, run_thread,
                            &l->team.replicas[l->started + 1]))
            l->started++;
        pthread_attr_destroy(&attributes);
    }
    if (l->started + 1 < l->team.seats)
        error_set(e, GY_OUT_OF_MEMORY, "the system allowed threads for only %d of %d replicas",
                  l->started + 1, l->team.seats);
}

static void run_team(launch *l, error *e) {
    pthread_mutex_lock(&l->gate);
    if (team_open(l, e)) start_threads(l, e);
    l->goes_ahead = hosts_agree(&l->team.link, l->origin, e);
    pthread_mutex_unlock(&l->gate);
    if (l->goes_ahead) run_replica(l->team.replicas);
    for (int i = 0; i < l->started; i++) pthread_join(l->threads[i], NULL);
    if (l->goes_ahead) *e = l->team.replicas->failure;
    team_close(l);
    pthread_mutex_destroy(&l->gate);
}

gy_status gy_replicate(gy_context *context, gy_replica_fn fn, void *user,
                       const gy_replica_config *config) {
    launch l = {.team.user = user, .origin = context, .fn = fn, .gate = PTHREAD_MUTEX_INITIALIZER};
    team *t = &l.team;
    error e = {0}, link_error = {0};
    config_read(context, &t->config, &l.name, config, &e);
    if (!fn) error_set(&e, GY_INVALID, "replicate: the function is NULL");
    if (!context || !context->usable || context->replica) {
        if (t->config.collectives) hosts_connect(&t->link, t->config.collectives, &link_error);
        error_set(&e, GY_INVALID, "replicate: it needs a working context that is no replica's");
    } else if (!hosts_connect(&t->link, t->config.collectives, &link_error)) {
        e = link_error;
    } else if (hosts_plan(&t->link, context, &t->config, user, &e)) {
        run_team(&l, &e);
    }
    if (t->link.release) t->link.release(t->link.user);
    return context_report(context, &e);
}
