/* Replicas and their meetings, on which every collective is built.

   At a meeting each replica hands in a ticket of one size, which says what it has come for and
   whether it has failed, and sees those of all the others. So all reach the same verdict, and none
   can wait for data that another will not send: a replica that fails says so at its next meeting,
   whichever that is for the others, and there they all fail too.

   A function here that is given an error which holds a failure announces it.

   A meeting is an all-gather of the tickets. A host's threads meet at a barrier, and the first
   communicates for them all. A step begins with a roll call (train/roll_call.h). It ends with a
   vote, after everything that can fail, so either every replica commits or none does. In a compiled
   program, the vote and the collectives before it are exchanges. */
#ifndef GYRE_REPLICAS_REPLICA_H
#define GYRE_REPLICAS_REPLICA_H

#include <sys/types.h>

#include "base/context.h"
#include "replicas/barrier.h"
#include "replicas/parcel.h"

typedef enum topic {
    TOPIC_INPUT,
    TOPIC_CONTROLLER,
    TOPIC_PROGRAM,
    TOPIC_VARIABLES,
    TOPIC_PACE,
    TOPIC_LOOP,
    TOPIC_READ,
    TOPIC_BATCH,
    TOPIC_GRADIENTS,
    TOPIC_VALUES,
    TOPIC_TOTALS,
    TOPIC_RESULT,
    TOPIC_COMMIT,
    TOPIC_METRICS,
    TOPIC_ROUND,
    TOPIC_CHECKPOINT,
    TOPIC_END_OF_CALL,
    TOPIC_RETURN,
} topic;

typedef struct offer {
    topic topic;
    uint64_t tag;        /* like the topic, it must be the same for all */
    int64_t number;      /* for all to read */
    const void *pointer; /* for those on the same host to read */
} offer;

/* It travels as bytes, and has no padding. */
typedef struct ticket {
    int32_t topic, status;
    uint64_t tag;
    int64_t number, weight, parcel_bytes;
} ticket;

typedef struct team team;

/* What others read during a meeting comes in two banks, used in turn. No replica can be two
   meetings ahead, so none has to wait for its readers. */
typedef struct replica {
    gy_replica about; /* first, as the context points to it */
    team *team;
    gy_context *context;
    int seat;               /* among the replicas of its host */
    int64_t weight;         /* the rows of the step in progress; 1 outside steps */
    bool has_same_batch;    /* in that step as the others, and not a part of one that they share */
    double share, leverage; /* room for what combine.c hands to a step */
    bool has_slept;

    int bank; /* of the latest meeting */
    const void *pointers[2];
    scratch outboxes[2];
    int64_t inbox_bytes; /* what every host is known to have room for */

    int depth;     /* of calls between `replica_enter` and `replica_leave` */
    error failure; /* while this holds one, every meeting fails with it at once */
    bool is_over;  /* and it stays: a replica has returned, or a host is out of reach */
} replica;

/* The replicas of one host. Only the first of them talks to other hosts. */
struct team {
    gy_replica_config config;
    void *user;
    gy_collectives link; /* with one host, it has no functions */
    gy_status link_status;
    pid_t process; /* a forked child has none of the other replicas */
    int seats;
    replica *replicas;
    barrier barrier;
    ticket *tickets[2];
    int64_t *offsets; /* for the link */
    scratch inbox;    /* the parcels of all hosts */
    error announcement;
};

/* NULL outside `gy_replicate`. */
static inline replica *replica_of(const gy_context *context) {
    return context ? (replica *)context->replica : NULL;
}

/* Whether a trace that has not failed belongs to one of several replicas. */
static inline bool replica_has_company(const gy_trace *t) {
    const replica *r = replica_of(gy_trace_context(t));
    return r && r->about.count > 1 && gy_trace_status(t) == GY_OK;
}

/* Whether it is the one that writes files and logs. True for NULL. */
static inline bool replica_leads(const replica *r) { return !r || r->about.index == 0; }

/* For what was made under `gy_replicate` and needs the others; NULL after setting `e`. */
replica *replica_still_there(const gy_replica *self, error *e);

/* With a NULL replica, each of these four only says whether `e` is free of failure. */

bool replica_meet(replica *r, offer o, error *e);

/* Makes `*flag` true if it is for any replica. */
bool replica_any(replica *r, topic about, bool *flag, error *e);

/* Around a call that all make. Its failure, but for the end of the data, becomes that of all; one
   that has been heard lasts until the outermost such call is left. */
void replica_enter(replica *r);
bool replica_leave(replica *r, error *e);

/* A meeting at which each also hands in any number of tensors. */
bool replica_gather(replica *r, offer o, const gy_tensor *tensors, int64_t count, error *e);

/* What a replica brought to the latest meeting. It lasts until this one goes to the next. */
const ticket *replica_ticket(const replica *r, int64_t index);
const parcel *replica_parcel(const replica *r, int64_t index);
const void *replica_pointer(const replica *r, int seat);

/* Its weight there, as a part of that of all. */
double replica_share(const replica *r, int64_t index);

/* After a meeting that succeeded: waits for the host's other replicas. The first of them may have
   used the link meanwhile, and this fails for all if that did. */
bool replica_sync(replica *r, error *e);

/* Uses the link, unless it has failed: each host holds an equal part of the buffer. */
void team_all_gather(team *t, void *buffer, int64_t bytes_each);

#endif
