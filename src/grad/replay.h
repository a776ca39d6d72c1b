/* Runs forward work again, for a derivative that would rather do that than save its values. */
#ifndef GYRE_GRAD_REPLAY_H
#define GYRE_GRAD_REPLAY_H

#include "grad/reverse.h"
#include "ir/rewrite.h"

/* Deals with a node that must not be copied, and returns whether this is one. `why` says, for a
   message, what is run again. */
bool replay_leaves_out(rewriter *r, const ir_node *node, const char *why);

/* A copy of some of a frame's forward work, made in `region`. If the copy is to be differentiated,
   each active value that it captures becomes one of the request's `wrt`. */
typedef struct replay {
    rewriter r;
    frame *f;
    const char *why;
    ir_region *region; /* NULL if it is not to be differentiated */
    grad_request request;
    value_vec originals; /* of the request's `wrt`; NULL for one that stands for no capture */
} replay;

void replay_begin(replay *rp, frame *f, const char *why, bool differentiates);

/* x as one of the request's `wrt`. */
ir_value *replay_leaf(replay *rp, ir_value *original, ir_value *x);

void replay_seed(replay *rp, ir_value *y, ir_value *seed);

/* Differentiates the copy in the new frame `inner`, and credits the captures to `body`. */
bool replay_reverse(replay *rp, frame *inner, frame *body);

#endif
