/* The roster lists which variables a context has, and in which set of weights each one is.

   A variable lives for as long as it has references. Each of its entries holds one, unless it is
   temporary: then it stays on the roster only while something else needs it. The caller of every
   function here holds the context's lock. */
#ifndef GYRE_VARIABLES_ROSTER_H
#define GYRE_VARIABLES_ROSTER_H

#include "gyre/weights.h"
#include "variables/variable.h"

typedef struct roster_entry {
    gy_var *var;
    gy_weights *in;
    bool is_guest;       /* the set's steps use it, but did not ask for it by name */
    bool is_optional;    /* a guest that only a callback has used */
    bool was_not_loaded; /* a guest that the file of weights had nothing for */
    uint64_t joined;     /* for a guest of the steps: rises in the order of their first uses */
    bool is_resting;     /* the state of an optimizer that the set is not being trained with */
} roster_entry;

typedef struct roster {
    roster_entry *entries; /* in order of name; a name comes once for each set that has it */
    int64_t count, capacity;
    bool has_dropped; /* some variable has left, which older checkpoints may still hold */

    /* What `gy_var_at` lists. It has the same capacity, so that listing never allocates. */
    gy_var **shown;
    int64_t shown_count;
    const gy_weights *shown_for;
    bool shown_strictly, is_shown;
} roster;

/* The entries of one name. */
typedef struct namesakes {
    roster_entry *first, *end;
} namesakes;

namesakes roster_search(const roster *r, const char *name);

/* The namesakes that begin at `first`, which may be the roster's end. */
namesakes roster_group(const roster *r, roster_entry *first);

#define FOR_EACH_NAME(group, r)                                                                    \
    for (namesakes group = roster_group(r, (r)->entries); (group).first != (group).end;            \
         (group) = roster_group(r, (group).end))

#define FOR_EACH_NAMESAKE(entry, group)                                                            \
    for (roster_entry *entry = (group).first; (entry) != (group).end; (entry)++)

roster_entry *namesake_in(namesakes group, const gy_weights *in);

/* Adds an entry, in place of any that its set has under that name. Entries may move, so pointers to
   them are no longer valid afterwards. */
bool roster_put(gy_context *context, roster_entry entry, error *e);

/* Drops a reference, and with the last one the variable and the optimizers' state for it. */
void roster_release(gy_context *context, gy_var *var);

/* Removes one entry of a variable that has another, or all the entries of a set. */
void roster_remove(gy_context *context, gy_var *var, const gy_weights *in);
void roster_clear(gy_context *context, const gy_weights *in);

/* Drops the references that the variable's entries hold. The caller must have one of its own. */
void roster_make_temporary(roster *r, gy_var *var);

void roster_free(gy_context *context);

#endif
