/* Replicas for tests, on hosts that are threads of this process.

   cmocka's assertions are not for threads. So a replica returns statuses and leaves notes, and the
   test looks at those, and at its context, afterwards. */
#ifndef GYRE_TESTS_CLUSTER_H
#define GYRE_TESTS_CLUSTER_H

#include <stdatomic.h>

#include "support/training.h"

enum { MOST_MEMBERS = 8 };

typedef struct cluster cluster;

typedef struct member {
    diary diary; /* first, so that callbacks can take a member for it */
    cluster *cluster;
    int index;
    gy_context *context;
    gy_iterator *iterator; /* these three are freed when its function returns */
    gy_trainer *trainer;
    gy_evaluator *evaluator;
} member;

/* Set the first group of fields as needed. */
struct cluster {
    diary diary; /* the run configuration's warnings */
    gy_replica_config config;
    int hosts;                  /* default 1 */
    int mode;                   /* of `member_trainer` and `member_evaluator` */
    gy_context_options options; /* default: one thread */
    void (*vary)(int host, gy_replica_config *config, gy_context_options *options);
    gy_status (*fn)(member *m);
    void *user;
    int64_t link_fails_after; /* that many calls; default: never */

    member members[MOST_MEMBERS];
    int count;
    error outcomes[MOST_MEMBERS]; /* by host */
    _Atomic int64_t bytes_sent;
};

/* Runs the cluster, after closing any earlier run. Fails the test unless every host gives that
   status, with a message that holds each phrase. */
#define assert_runs(c) cluster_run_at(__FILE__, __LINE__, c, GY_OK, (const char *const[]){NULL})
#define assert_run_ends(c, status, ...)                                                            \
    cluster_run_at(__FILE__, __LINE__, c, status, (const char *const[]){__VA_ARGS__, NULL})
void cluster_run_at(const char *file, int line, cluster *c, gy_status expected,
                    const char *const *phrases);

void cluster_run(cluster *c);

/* Frees the members' contexts. */
void cluster_close(cluster *c);

/* The members' notes, between bars: "1 2|3 4". */
const char *cluster_notes(const cluster *c);

/* These make the member's own over its iterator, with itself as `user`. The options need no size.
 */
gy_status member_trainer(member *m, gy_fn step, gy_trainer_options options);
gy_status member_evaluator(member *m, gy_fn step, gy_evaluator_options options);

/* Gives the member an iterator over these rows, sharded and batched as its input mode asks. */
gy_status member_distribute(member *m, gy_tensor rows, int64_t batch_size, bool evaluates);

/* One update of plain SGD called "sgd". The options may be NULL. */
void minimize_by_sgd(gy_value loss, double rate, const gy_optimizer_options *options);

/* Notes the elements of each tensor, between commas, and a space after each tensor. */
gy_status note_fields(void *user, const gy_field *fields, int64_t count);

/* ---- A small tagger, with all that is hard to replicate: a sparse gradient, a masked loss,
   clipping, a shuffle, and in each epoch of 4 steps a short batch that leaves some without rows. */

typedef struct tagging {
    int mode;
    int64_t steps;
    bool has_own_state;            /* dropout, and a variable that each replica sets for itself */
    gy_controller_options options; /* its size is filled in */
    gy_host_fn after_loop;         /* gets the context */
} tagging;

gy_status train_tagger(gy_context *context, const tagging *job);

#endif
