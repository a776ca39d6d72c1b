/* A task is a node, or a group of nodes that will be one nest. Scheduling puts each region's tasks
   in order, and liveness then gives each of them a time. */
#ifndef GYRE_PLAN_SCHEDULE_H
#define GYRE_PLAN_SCHEDULE_H

#include "ops/ops.h"

typedef struct planner planner;
typedef struct block block;

typedef struct task {
    enum {
        TASK_NODE,
        TASK_GROUP,   /* nodes that go over one box of indices */
        TASK_CHECK,   /* of the positions of a node that is fused */
        TASK_PREPARE, /* all that can fail of a node which is itself late */
        TASK_DECIDE,  /* what follows is late, up to the commit */
    } kind;
    const ir_node *node; /* of a group, its last */
    VEC(const ir_node *) members;
    int stream_count;    /* an upper bound on the accesses of its nest */
    const ir_node *fold; /* one of the members, all of whose folds have the same axes */
    bool scatters;
    int lane_size; /* in bytes; 0 until a member needs one */
    block *blocks; /* of a loop or a case */
    bool late;     /* cannot fail, and so may overwrite variables */
    bool scheduled;
    int position, end; /* times in the whole program, read from top to bottom */
} task;

struct block {
    const ir_region *region;
    VEC(task *) tasks;
    int begin, end;
};

static inline bool in_slot(const ir_value *x) { return !x->type.rank; }

/* Whether the node becomes part of a nest. */
bool is_fusable(const ir_node *node);

/* Whether it reads the operand at its own index, which need then not be in memory. */
bool reads_in_step(const ir_node *node, int operand);

/* Whether a fold has so few terms that it can stand in a nest with other work. */
bool is_short_fold(const planner *p, const ir_node *node);

bool schedule(planner *p, block *top, const ir_region *region);
void find_lifetimes(planner *p, block *top);

#endif
