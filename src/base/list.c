/* A list is a node of a trie. A node with shift s holds the indices below FANOUT << s, and each of
   its children is a list again, of the low s bits. At shift 0 the children are the slots. No node
   is empty, and none changes once it is shared. */
#include "base/list.h"

#include <inttypes.h>
#include <string.h>

#include "base/blocks.h"

#if EXPORTABLE
enum { BITS = 3, FANOUT = 1 << BITS, MAX_DEPTH = 63 / BITS };

/* How both nodes and elements begin. */
typedef struct item {
    int64_t references;
    uint8_t size_class, shift;
    bool is_tensor;
} item;

struct list {
    item head;
    item *children[FANOUT];
};

/* Its data follows, at `data_offset`. */
typedef struct element {
    item head;
    gy_tensor tensor;
} element;

struct list_pool {
    blocks memory;
};

/* A large element starts on a cache line; for a small one that would be mostly padding. */
static int64_t data_offset(int64_t bytes) {
    return bytes < ALIGNED_BLOCK / 2 ? (int64_t)sizeof(element) : size_aligned(sizeof(element));
}

static item *retain(item *x) {
    if (x) x->references++;
    return x;
}

static void release(list_pool *p, item *x) {
    if (!x || --x->references) return;
    if (!x->is_tensor)
        for (int i = 0; i < FANOUT; i++) release(p, ((list *)x)->children[i]);
    block_free(&p->memory, x, x->size_class);
}

list *list_retain(list *l) { return (list *)retain((item *)l); }

void list_release(list_pool *p, list *l) { release(p, (item *)l); }

static item *new_item(list_pool *p, int64_t bytes, error *e) {
    uint8_t size_class;
    item *x = (item *)block_new(&p->memory, bytes, &size_class, e);
    if (x) *x = LITERAL(item){.references = 1, .size_class = size_class};
    return x;
}

static list *new_node(list_pool *p, int shift, error *e) {
    list *l = (list *)new_item(p, sizeof *l, e);
    if (!l) return NULL;
    l->head.shift = (uint8_t)shift;
    for (int i = 0; i < FANOUT; i++) l->children[i] = NULL;
    return l;
}

static element *copy_element(list_pool *p, const gy_tensor *x, error *e) {
    int64_t count = gy_shape_count(x->shape);
    int64_t bytes = count < 0 ? INT64_MAX : size_mul(count, gy_dtype_size(x->dtype));
    element *copy = (element *)new_item(p, size_add(data_offset(bytes), bytes), e);
    if (!copy) return NULL;
    copy->head.is_tensor = true;
    copy->tensor = *x;
    copy->tensor.data = (char *)copy + data_offset(bytes);
    if (bytes) memcpy(copy->tensor.data, x->data, (size_t)bytes);
    return copy;
}

static int64_t low_bits(int64_t index, int shift) { return index & ((INT64_C(1) << shift) - 1); }

/* Child i of `l`, taken as a node whose shift may be larger than its own. */
static item *child(list *l, int shift, int i) {
    if (l && l->head.shift == shift) return l->children[i];
    return i == 0 ? (item *)l : NULL;
}

static item *find(const list *l, int64_t index) {
    while (l && (uint64_t)index >> l->head.shift < FANOUT) {
        item *next = l->children[index >> l->head.shift];
        if (l->head.shift == 0) return next;
        index = low_bits(index, l->head.shift);
        l = (const list *)next;
    }
    return NULL;
}

static const gy_tensor *as_tensor(const item *x) {
    return x && x->is_tensor ? &((const element *)x)->tensor : NULL;
}

const gy_tensor *list_tensor(const list *l, int64_t index) { return as_tensor(find(l, index)); }

const gy_tensor *list_first_tensor(const list *l) {
    const gy_tensor *first = NULL;
    for (int i = 0; l && !first && i < FANOUT; i++)
        first = l->head.shift ? list_first_tensor((const list *)l->children[i])
                              : as_tensor(l->children[i]);
    return first;
}

list *list_inner(const list *l, int64_t index) {
    item *x = find(l, index);
    return x && !x->is_tensor ? (list *)x : NULL;
}

static bool put(list_pool *p, list *l, int64_t index, item *x, list **out, error *e) {
    *out = NULL;
    int shift = l ? l->head.shift : 0;
    while (index >> shift >= FANOUT) shift += BITS;
    list *node = new_node(p, shift, e);
    if (!node) return false;

    int target = (int)(index >> shift);
    list *below = NULL;
    if (shift && !put(p, (list *)child(l, shift, target), low_bits(index, shift), x, &below, e)) {
        list_release(p, node);
        return false;
    }
    bool empty = true;
    for (int i = 0; i < FANOUT; i++) {
        if (i == target)
            node->children[i] = shift ? (item *)below : retain(x);
        else
            node->children[i] = retain(child(l, shift, i));
        empty = empty && !node->children[i];
    }
    if (empty)
        list_release(p, node);
    else
        *out = node;
    return true;
}

bool list_with_tensor(list_pool *p, list *l, int64_t index, const gy_tensor *x, list **out,
                      error *e) {
    *out = NULL;
    item *copy = (item *)copy_element(p, x, e);
    bool ok = copy && put(p, l, index, copy, out, e);
    release(p, copy);
    return ok;
}

bool list_with_inner(list_pool *p, list *l, int64_t index, list *inner, list **out, error *e) {
    return put(p, l, index, (item *)inner, out, e);
}

static bool can_add(const gy_tensor *a, const gy_tensor *b, error *e) {
    if (!a || !b || a->dtype != b->dtype || (a->dtype != GY_F32 && a->dtype != GY_F64))
        return error_set(e, GY_INVALID, "list elements to be added are not floats of one type");
    if (a->shape.rank != b->shape.rank)
        return error_set(e, GY_INVALID,
                         "list elements to be added have ranks %" PRId64 " and %" PRId64,
                         a->shape.rank, b->shape.rank);
    for (int axis = 0; axis < a->shape.rank; axis++)
        if (a->shape.dims[axis] != b->shape.dims[axis])
            return error_set(e, GY_INVALID,
                             "list elements to be added have sizes %" PRId64 " and %" PRId64
                             " on axis %d",
                             a->shape.dims[axis], b->shape.dims[axis], axis);
    return true;
}

static item *add_tensors(list_pool *p, const gy_tensor *a, const gy_tensor *b, error *e) {
    element *sum = can_add(a, b, e) ? copy_element(p, a, e) : NULL;
    if (!sum) return NULL;
    int64_t count = gy_shape_count(a->shape);
    void *to = sum->tensor.data;
    const void *from = b->data;
    if (a->dtype == GY_F32)
        for (int64_t i = 0; i < count; i++) ((float *)to)[i] += ((const float *)from)[i];
    else
        for (int64_t i = 0; i < count; i++) ((double *)to)[i] += ((const double *)from)[i];
    return &sum->head;
}

/* Neither is NULL, so the result is NULL only on failure. */
static item *add(list_pool *p, item *a, item *b, error *e) {
    if (a->is_tensor || b->is_tensor) return add_tensors(p, as_tensor(a), as_tensor(b), e);
    int shift = a->shift > b->shift ? a->shift : b->shift;
    list *node = new_node(p, shift, e);
    for (int i = 0; node && i < FANOUT; i++) {
        item *x = child((list *)a, shift, i), *y = child((list *)b, shift, i);
        node->children[i] = x && y ? add(p, x, y, e) : retain(x ? x : y);
        if (x && !node->children[i]) {
            list_release(p, node);
            return NULL;
        }
    }
    return (item *)node;
}

bool list_sum(list_pool *p, list *a, list *b, list **out, error *e) {
    *out = a && b ? (list *)add(p, &a->head, &b->head, e) : list_retain(a ? a : b);
    return *out || !a;
}

typedef struct selection {
    list_pool *pool;
    const gy_tensor *chosen;
    int leading;
    error *error;
} selection;

/* One of a and b may be NULL, and `copied` is the first that is not. The bools are a matrix [first,
   last], and a tensor is [first, any, last]. The copy of one tensor is overwritten where a bool
   chooses the other, a whole block at a time if there is only one in its row. */
static item *select_tensors(const selection *s, const gy_tensor *copied, const gy_tensor *a,
                            const gy_tensor *b) {
    if (a && b && gy_shape_count(a->shape) != gy_shape_count(b->shape)) {
        error_set(s->error, GY_INVALID, "the rows' elements of an array differ in shape");
        return NULL;
    }
    element *y = copy_element(s->pool, copied, s->error);
    if (!y) return NULL;
    const bool *chosen = (const bool *)s->chosen->data;
    int64_t bools = gy_shape_count(s->chosen->shape), first = 1;
    for (int i = 0; i < s->leading; i++) first *= s->chosen->shape.dims[i];
    int64_t size = gy_dtype_size(y->tensor.dtype), count = gy_shape_count(y->tensor.shape);
    for (int64_t k = 0; count && k < bools; k++) {
        if (chosen[k] == (a != NULL)) continue;
        int64_t last = bools / first, block = count / first, run = last == 1 ? block : 1;
        for (int64_t i = k % last; i < block; i += last * run) {
            int64_t at = (k / last * block + i) * size;
            if (a && b)
                memcpy((char *)y->tensor.data + at, (const char *)b->data + at,
                       (size_t)(run * size));
            if (!a || !b) memset((char *)y->tensor.data + at, 0, (size_t)(run * size));
        }
    }
    return &y->head;
}

/* They differ, so the result is NULL only on failure. */
static item *select_items(const selection *s, item *a, item *b) {
    const gy_tensor *either = as_tensor(a ? a : b);
    if (either) return select_tensors(s, either, as_tensor(a), as_tensor(b));
    int shift = (int)size_max(a ? a->shift : 0, b ? b->shift : 0);
    list *node = new_node(s->pool, shift, s->error);
    for (int i = 0; node && i < FANOUT; i++) {
        item *x = child((list *)a, shift, i), *y = child((list *)b, shift, i);
        node->children[i] = x == y ? retain(x) : select_items(s, x, y);
        if (x != y && !node->children[i]) {
            list_release(s->pool, node);
            return NULL;
        }
    }
    return (item *)node;
}

bool list_select(list_pool *p, const gy_tensor *chosen, int leading, list *a, list *b, list **out,
                 error *e) {
    int64_t count = gy_shape_count(chosen->shape), for_a = 0;
    for (int64_t i = 0; i < count; i++) for_a += ((const bool *)chosen->data)[i];
    bool takes_a = a == b || for_a == count;
    if (takes_a || !for_a) return *out = list_retain(takes_a ? a : b), true;
    const selection s = {p, chosen, leading, e};
    *out = (list *)select_items(&s, (item *)a, (item *)b);
    return *out != NULL;
}
#endif

list_pool *list_pool_new(const gy_allocator *allocator, error *e) {
    list_pool *p = memory_zeroed(allocator, sizeof *p, e);
    if (p) p->memory.allocator = allocator;
    return p;
}

void list_pool_free(list_pool *p) {
    if (!p) return;
    blocks_free(&p->memory);
    memory_free(p->memory.allocator, p);
}

bool list_pool_reserve(list_pool *p, int64_t bytes, error *e) {
    return blocks_reserve(&p->memory, bytes, e);
}

int64_t list_write_cost(int64_t element_bytes) {
    int64_t largest = size_add(data_offset(element_bytes), element_bytes);
    return size_add(MAX_DEPTH * block_cost(sizeof(list)), block_cost_up_to(largest));
}
