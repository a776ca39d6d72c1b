/* What a solver is given: a function of a nest. Solvers work on one flat vector, and this converts
   between the two. */
#ifndef GYRE_SOLVERS_PROBLEM_H
#define GYRE_SOLVERS_PROBLEM_H

#include "gyre/trace.h"

typedef struct problem {
    gy_trace *t;
    const char *op; /* the solver's name, for messages */
    gy_fn f;
    void *user;
    gy_value like;  /* the user's nest of unknowns */
    gy_value start; /* the same as a vector [n] */
    int64_t n;
    gy_dtype dtype;
    double epsilon; /* of that type */
    bool literal;   /* no typed value was met, so the results are literals too */
    bool checks;    /* the trace's `check_numerics`, which is off while the solver works */
} problem;

/* Fills in the rest of p, whose first five fields are set. `what` names the unknowns in messages.
   If they are all literals, they take the type of f(probe), or else that of `hint`, which may be
   None. False if the trace has failed. */
bool problem_begin(problem *p, const char *what, gy_value probe, gy_value hint);

/* Turns `check_numerics` on again if it was. */
void problem_end(const problem *p);

gy_value problem_call(const problem *p, gy_value argument);

/* Whether the solver was called from a function that the library is running for a solver or a cell.
 */
bool problem_is_nested(const problem *p);

/* A scalar of the problem's type. A loop whose state begins as a literal would be traced twice. */
gy_value problem_number(const problem *p, double number);

/* The unknowns' nest from [..., n]. Leading axes stay in front. */
gy_value problem_nest(const problem *p, gy_value flat);

/* The same for a result, which is a literal if the unknowns are. */
gy_value problem_result(const problem *p, gy_value flat);

/* All elements of any nest of the problem's type, as one vector. */
gy_value problem_flat(const problem *p, const char *what, gy_value nest);

/* [n] from a nest like the unknowns, in which only literals broadcast. */
gy_value problem_flat_like(const problem *p, const char *what, gy_value nest);

/* [n] from an option that is a scalar or such a nest, of any numeric type. None means `usual`. */
gy_value problem_spread(const problem *p, const char *what, gy_value option, double usual);

/* A scalar option of any numeric type as a `dtype`, without its gradient. None means `usual`. */
gy_value problem_scalar(const problem *p, const char *what, gy_value option, double usual,
                        gy_dtype dtype);

/* A limit from the options: an integer scalar that is not negative, or `usual` for None. */
gy_value problem_limit(const problem *p, const char *what, gy_value option, int64_t usual);

#endif
