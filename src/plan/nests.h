/* Builds nests, and makes the steps for work that is a single one. */
#ifndef GYRE_PLAN_NESTS_H
#define GYRE_PLAN_NESTS_H

#include "plan/planner.h"

/* Add the terms in the order of their kinds. Each function gives the new term, whose number is
   `term_number`. */
nest *nest_new(planner *p, int most_terms);
term *nest_input(planner *p, nest *n, term_kind kind, gy_dtype dtype, place from);
term *nest_apply(nest *n, const op_def *op, gy_dtype dtype, const int *in, int in_count);
term *nest_output(planner *p, nest *n, term_kind kind, int value, place to);

static inline int term_number(const nest *n, const term *t) { return (int)(t - n->terms); }

/* Whether the accesses so far all step over those axes of the box as over one. */
bool nest_merges(planner *p, const nest *n, const ir_type *box, int first, int end);

/* Gives the nest its axes, and makes its step. `fold` is one of its folds, or NULL. */
void emit_nest(planner *p, nest *n, const ir_type *box, const ir_node *fold);

void emit_copy(planner *p, const ir_type *type, place to, place from);
void emit_addition(planner *p, const ir_type *type, place to, place from); /* to += from */

/* The fold node's work, from a dense operand. */
void emit_fold(planner *p, const ir_node *fold, place to, place from);

/* A LOAD or a STORE of the element that is `index * stride` elements on from a place. */
void emit_transfer(planner *p, step_kind kind, const ir_type *type, int r, place at, int index,
                   int stride);

#endif
