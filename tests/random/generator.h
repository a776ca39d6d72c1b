/* Building a program: random choices, forms, and finding or making the operands of a statement.

   A seed must give one program under every compiler, so no expression makes two random choices in
   an order that C leaves open. */
#ifndef GYRE_TESTS_RANDOM_GENERATOR_H
#define GYRE_TESTS_RANDOM_GENERATOR_H

#include "random/program.h"

/* Carries, variables and operands stay at about this size, so that rounding errors stay small. */
#define TAME 2.0

/* Which values may be used. The branches of a row-wise cond must not mix rows, and a cell mostly
   does not, so there they come in two sorts. */
typedef enum view { ALL_VALUES, ROW_VALUES, SHARED_VALUES } view;

typedef struct scope {
    block *block;
    int first_visible, first_symbol; /* those from here on are its own */
    int depth, trips;                /* how often it can run in one call */
    int loop_trips;                  /* the most of the innermost loop; 0 if there is none */
    view view;
    dim rows;
} scope;

typedef struct generator {
    program *p;
    uint64_t random;
    scope scope;
    int visible[MAX_VALUES], visible_count;
    int moves_left;
} generator;

/* ---- Choices */

int below(generator *g, int n);
int between(generator *g, int least, int most);
bool chance(generator *g, int percent);
double within(generator *g, double limit);

/* ---- Forms */

#define FORM(kind, ...) ((form){kind, (int)GY_COUNT(dim, __VA_ARGS__), {__VA_ARGS__}})

static inline form scalar_form(kind k) { return (form){.kind = k}; }
static inline form form_of(const generator *g, int x) { return g->p->values[x].form; }
static inline double size_of(const generator *g, int x) { return g->p->values[x].size; }
static inline int least(const generator *g, dim d) { return range_of(g->p, d).least; }
static inline int most(const generator *g, dim d) { return range_of(g->p, d).most; }

form as_kind(form f, kind k);
form with_dim(form f, int axis, dim d);
form with_axis(form f, int axis, dim d);
form without_axis(form f, int axis);

dim new_symbol(generator *g, int at_least, int at_most);
dim random_dim(generator *g);
form random_form(generator *g);

/* An axis that may be worked along; negative if there is none. */
int random_axis(generator *g, form f);

/* Whether all its symbols come before `symbols`: 0 for a variable, INPUT_SYMBOLS for an input. */
bool is_known(form f, int symbols);
bool is_affordable(const generator *g, form f);

/* ---- Values and statements */

/* One that is visible from now on. It binds each symbol that no value has had yet. */
int new_value(generator *g, form f, double size);
int new_input(generator *g, form f, double size);

/* Returns its number among the sources. */
int new_variable(generator *g, form f, double size);

/* Appends a statement with the results that it names, or with a new one. */
void append(generator *g, statement s);
int produce(generator *g, statement s, form f, double size);

/* A visible value, more likely a recent one. Only reals are sure to exist: else NO_VALUE. */
int pick(generator *g, kind k);

/* The latest real of this block that nothing uses, or else any. */
int pick_unused(generator *g);

/* A visible value of that form, or a new one. */
int obtain(generator *g, form f);

/* The same, for one that is the same for all rows. */
int obtain_shared(generator *g, form f);

/* A value of that form, fit to leave the block, that draws on the block's work. */
int obtain_result(generator *g, form f);

/* ---- Blocks */

/* Goes on in a new block, of a loop unless `trips` is 0. Returns the scope to go back to. */
scope open_block(generator *g, int trips);
int add_parameter(generator *g, form f, double size);
void add_moves(generator *g, int count);
block *close_block(generator *g, scope outer);

/* Whether a block that runs so often may be opened here. */
bool may_nest(const generator *g, int trips);

void push(values *list, int x);

#endif
