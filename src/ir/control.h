/* The two control nodes. Values pass in and out of their regions through ports.

   A loop makes trips while it is below its limit and its condition holds. The condition is asked
   before the loop (`enter`) and at the end of each trip (`again`). So it is traced twice, and
   needs no region of its own. A case runs one region.

   A carried or merged tensor whose size differs between trips or branches has an i64 port for that
   size, which comes before its own. Gradients add ports to nodes that are closed already.

   Once the graph has failed, these functions accept NULL and do nothing. */
#ifndef GYRE_IR_CONTROL_H
#define GYRE_IR_CONTROL_H

#include "ir/op.h"

typedef enum port_kind {
    PORT_CARRY, /* param = init; then param = yield after each trip; result = param */
    PORT_SCAN,  /* param = init[index], where init has at least an entry a trip */
    PORT_STACK, /* result[index] = yield */
    PORT_MERGE, /* result = the yield of the branch that ran */
    PORT_PART,  /* result[start...] = yield, along `axis`; the trips write each entry once */
} port_kind;

struct ir_port {
    port_kind kind;
    ir_value *init, *param, *result; /* NULL where the kind has none */
    ir_value **yields;               /* one for each region */
    ir_value *start;                 /* these two are of a part; `start` may be the body's */
    int axis;
    bool has_rows; /* in a ragged loop: inside the body, the value's axis 0 is known to be the batch
                    */
};

/* The value that a loop's port has inside the body: its parameter, or else what it stacks. */
static inline ir_value *port_inner_value(const ir_port *port) {
    return port->param ? port->param : port->yields[0];
}

/* What a pass did to a loop, for the profile. */
typedef struct verdict {
    int count;           /* of the ops that it moved */
    const char *why_not; /* if it moved none */
} verdict;

/* The work, in additions, that repays waking another core and moving the data to its cache. */
enum { SHARED_WORK = 1 << 16 };

/* A loop that has no carries may go over the parts of `count` rows, in any order or all at once.
   There is always one part or more. Its limit, if it has one, is their number. */
typedef struct ir_parts {
    ir_value *count;
    int64_t most;   /* the rows in each part but the last */
    int64_t unit;   /* unless this is 0, a back end may make that a smaller multiple of this */
    ir_value *work; /* of all the parts, in additions */
    ir_value *first, *size; /* for the body: the rows that it has */
} ir_parts;

/* In a map, no trip's work depends on an earlier trip: each carry either never changes, or is only
   collected into. A vmap and its derivatives are maps of rows. The pass `vmap` turns them into maps
   of blocks of rows, whose trips mean nothing to the user. */
typedef enum loop_mapping { NOT_A_MAP, MAP_OF_ROWS, MAP_OF_BLOCKS } loop_mapping;

struct ir_control {
    ir_node *node;
    ir_region *regions;
    int region_count;
    VEC(ir_port *) ports;
    map known; /* finds the port that scans, stacks or merges given values */

    /* Only a case has a selector. True runs region 0, and an i64 that names no region runs the
       last. */
    ir_value *selector;

    /* The rest is for loops. A loop has a limit, a condition or both. One that has a condition
       never runs in reverse. */
    ir_value *limit, *enter, *again;
    ir_value *index, *count; /* the trip's position, and the number of trips made */
    bool reverse;
    /* If this is set, the loop's trips are training steps, and messages number them from this value
       on. */
    ir_value *first_step;
    int64_t gradient_memory; /* the bytes that its gradient may keep, or 0 for no limit */
    bool lean;               /* passes must not trade memory for speed here */
    loop_mapping mapping;
    verdict lifted, sunk, split, mapped;
    ir_parts parts;

    /* An i64 vector, and a promise: from position lengths[b] on, row b of the body's work has no
       effect. It leaves the carries as they are, and what it stacks is zero or is read only as the
       same row by the same family: a loop and its gradients. Either all of a family skip such
       rows, or none does. A ragged loop that mixes its rows has a family, but no lengths. */
    ir_value *lengths;
    int64_t family;
    bool skips_rows; /* for the profile: the pass `ragged` has made use of the promise */
};

static inline bool control_is_loop(const ir_control *c) { return !c->selector; }

static inline bool ir_is_loop(const ir_node *node) {
    return node->control && control_is_loop(node->control);
}

static inline bool control_is_parts(const ir_control *c) { return c->parts.count != NULL; }

/* Appends the node, and goes on building after it. */
void control_close(ir_graph *g, ir_control *c);

/* If `node` was appended after c in the same region, moves it to just before c. Its operands must
   stand before c already. */
void control_move_before(const ir_control *c, ir_node *node);

/* Starts a loop. The nodes made from here on go into its body, until `control_close`. `limit` is a
   size, and either it or `enter` may be NULL. */
ir_control *loop_open(ir_graph *g, ir_value *limit, ir_value *enter, bool reverse);

/* The same for a loop over parts, whose `first` and `size` this makes. */
ir_control *parts_open(ir_graph *g, ir_parts parts, ir_value *limit);

bool loop_always_runs(const ir_control *c);

/* A new carry's parameter. Its size may change on the axes whose bits are set in `varying`. */
ir_value *loop_carry(ir_graph *g, ir_control *c, ir_value *init, unsigned varying);

/* The same, where the ports of the sizes in `type` exist already. */
ir_value *loop_carry_as(ir_graph *g, ir_control *c, ir_value *init, const ir_type *type);

/* Turns the result of a one-operand node of the body into a carry that starts from the operand. */
void loop_adopt(ir_graph *g, ir_control *c, ir_value *x);

/* The bits that `loop_carry` was given. */
unsigned loop_varying(const ir_value *param);

/* Sets a carry's value for the next trip, and returns its value after the loop. */
ir_value *loop_yield(ir_graph *g, ir_value *param, ir_value *next);

ir_value *loop_scan(ir_graph *g, ir_control *c, ir_value *xs);

/* Whether each trip gives x one shape, and there is room for another axis. */
bool loop_can_stack(const ir_control *c, const ir_value *x);
ir_value *loop_stack(ir_graph *g, ir_control *c, ir_value *x);

/* The tensor that the trips' x make up, which has `size` entries along the axis. */
ir_value *loop_part(ir_graph *g, ir_control *c, ir_value *x, int axis, ir_value *start,
                    ir_dim size);

/* Starts a case. Nodes go into one of its branches only after `case_enter`. */
ir_control *case_open(ir_graph *g, ir_value *selector, int count);
void case_enter(ir_graph *g, ir_control *c, int branch);

/* The region that a selector with this data runs. */
int case_choice(gy_dtype dtype, const void *selector, int count);

/* Returns the yield of whichever branch ran. It takes one value for each branch, all of one type
   and rank. */
ir_value *case_merge(ir_graph *g, ir_control *c, ir_value *const *yields);

#endif
