/* Lists as they exist at run time. A list is an immutable, sparse map from an index to a tensor or
   to another list.

   A write makes a new list that shares all but one path of a shallow trie with the old one, so it
   costs about as much as its element. Lists count their references; NULL is the empty list.

   An unwritten slot reads as zero. Arrays are lists, and so are a gradient's saved values whose
   shape changes. Since a write leaves the old list valid, the compiler needs no analysis of which
   versions are still in use. */
#ifndef GYRE_BASE_LIST_H
#define GYRE_BASE_LIST_H

#include "base/memory.h"

typedef struct list list;

/* Keeps freed blocks by size, so that repeating the same work allocates nothing. One thread uses
   a pool and its lists at a time. */
typedef struct list_pool list_pool;

/* The allocator must outlive the pool. On failure, returns NULL and sets `e`. */
list_pool *list_pool_new(const gy_allocator *allocator, error *e);

/* Frees every list of the pool too, released or not. */
void list_pool_free(list_pool *p);

/* Sets aside memory for a set of writes, where `bytes` is the sum of their `list_write_cost`.
   Afterwards the pool allocates nothing, however often those writes are made again, as long as all
   the live ones are among that set. A `list_sum` counts as one write for each pair of tensors that
   it adds, and as one write if it adds none. */
bool list_pool_reserve(list_pool *p, int64_t bytes, error *e);

/* The most that one write of at most `element_bytes` adds to the above. It saturates. */
int64_t list_write_cost(int64_t element_bytes);

list *list_retain(list *l);
void list_release(list_pool *p, list *l);

/* The tensor at an index, which lasts as long as the list; NULL if none was written. */
const gy_tensor *list_tensor(const list *l, int64_t index);

/* The tensor with the lowest index; NULL if there is none. */
const gy_tensor *list_first_tensor(const list *l);

/* The list at an index, borrowed. */
list *list_inner(const list *l, int64_t index);

/* Each of these borrows its operands and puts a new reference in `*out`; on failure it puts NULL
   there, sets `e` and returns false. Indices are not negative. */

/* Copies the tensor. */
bool list_with_tensor(list_pool *p, list *l, int64_t index, const gy_tensor *x, list **out,
                      error *e);

/* With an empty `inner`, this clears the slot, whatever it held. */
bool list_with_inner(list_pool *p, list *l, int64_t index, list *inner, list **out, error *e);

/* Adds two lists slot by slot, to any depth, where an unwritten slot is zero. Tensors that meet are
   floats of one type, and it is an error if their shapes differ. The work is proportional to the
   smaller list. */
bool list_sum(list_pool *p, list *a, list *b, list **out, error *e);

/* Takes each element of each tensor from a where `chosen` is true, and else from b; an unwritten
   slot is zeros. The first `leading` axes of the bools are those of a tensor, and the rest are its
   last ones. What the two lists share costs nothing. */
bool list_select(list_pool *p, const gy_tensor *chosen, int leading, list *a, list *b, list **out,
                 error *e);

#endif
