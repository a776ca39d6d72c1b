/* Walks strided tensors tile by tile. The last two axes form a matrix, and a tile is part of one
   row or several whole rows.

   A map reads an operand's tile where it lies if it is contiguous, and otherwise from a copy that
   stays in L1. So a broadcast is never written out, and the tile of a scalar or a bias is copied
   only once. */
#include "ir/sweep.h"

#include <stdalign.h>

#include "backend/cpu/kernels/kernels.h"

/* These sizes count elements. Tiles that need no copy can be larger, since their only purpose is to
   divide the work among the threads. */
enum { TILE = 1024, LARGE_TILE = 16 * TILE, MOST_TENSORS = 4 };

typedef struct sweep {
    op_map kernel; /* NULL for a copy */
    int rank, count, parts;
    int64_t dims[GY_MAX_RANK];
    spaced tensors[MOST_TENSORS];
    int64_t height, width; /* of a whole tile */
    int64_t down, across;  /* the tiles of one matrix */
    int64_t tiles;
} sweep;

/* Whether `axis` can be merged into the last axis of the sweep so far. It can if, in every tensor,
   one step along that last axis spans all of `axis`. */
static bool continues(const sweep *s, const spaced *tensors, int axis, int64_t size) {
    for (int i = 0; i < s->count; i++)
        if (s->tensors[i].strides[s->rank - 1] != tensors[i].strides[axis] * size) return false;
    return true;
}

static void swap_axes(sweep *s, int a, int b) {
    int64_t size = s->dims[a];
    s->dims[a] = s->dims[b];
    s->dims[b] = size;
    for (spaced *x = s->tensors; x < s->tensors + s->count; x++) {
        int64_t stride = x->strides[a];
        x->strides[a] = x->strides[b];
        x->strides[b] = stride;
    }
}

/* Describes the same elements by as few axes as possible, but at least two. */
static void merge_axes(sweep *s, const gy_shape *shape, const spaced *tensors) {
    for (int i = 0; i < s->count; i++)
        s->tensors[i] = (spaced){tensors[i].first, tensors[i].element_size};
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t size = shape->dims[axis];
        if (size == 1) continue;
        if (!s->rank || !continues(s, tensors, axis, size)) s->dims[s->rank++] = 1;
        s->dims[s->rank - 1] *= size;
        for (int i = 0; i < s->count; i++)
            s->tensors[i].strides[s->rank - 1] = tensors[i].strides[axis];
    }
    while (s->rank < 2) {
        s->dims[s->rank++] = 1;
        swap_axes(s, 0, s->rank - 1);
    }
}

typedef struct tile {
    int64_t outer, row, column, rows, columns;
} tile;

static tile tile_at(const sweep *s, int64_t number) {
    int64_t band = number / s->across;
    tile t = {band / s->down, band % s->down * s->height, number % s->across * s->width};
    t.rows = size_min(s->height, s->dims[s->rank - 2] - t.row);
    t.columns = size_min(s->width, s->dims[s->rank - 1] - t.column);
    return t;
}

static matrix tile_of(const sweep *s, const spaced *x, const tile *t) {
    int64_t row_stride = x->strides[s->rank - 2], column_stride = x->strides[s->rank - 1];
    int64_t at = t->row * row_stride + t->column * column_stride, outer = t->outer;
    for (int axis = s->rank - 3; axis >= 0; outer /= s->dims[axis--])
        at += outer % s->dims[axis] * x->strides[axis];
    return (matrix){x->first + at * x->element_size, row_stride, column_stride};
}

/* The latest copy of an operand's tile. */
typedef struct stage {
    alignas(MEMORY_ALIGNMENT) char elements[TILE * sizeof(double)];
    const void *source;
    int64_t count;
} stage;

static const void *contiguous(const sweep *s, const spaced *x, const tile *t, stage *copy) {
    matrix m = tile_of(s, x, t);
    if (m.column_stride == 1 && (t->rows == 1 || m.row_stride == t->columns)) return m.data;
    if (copy->source != m.data || copy->count < t->rows * t->columns) {
        copy_matrix(t->rows, t->columns, x->element_size, copy->elements, t->columns, 1, m);
        copy->source = m.data;
        copy->count = t->rows * t->columns;
    }
    return copy->elements;
}

static void run_part(void *job, int part, int worker) {
    (void)worker;
    const sweep *s = job;
    stage stages[MOST_TENSORS - 1];
    for (int i = 0; i < MOST_TENSORS - 1; i++) stages[i].source = NULL, stages[i].count = 0;
    int64_t end = s->tiles * (part + 1) / s->parts;
    for (int64_t number = s->tiles * part / s->parts; number < end; number++) {
        tile t = tile_at(s, number);
        matrix out = tile_of(s, s->tensors, &t);
        const void *in[MOST_TENSORS - 1] = {0};
        for (int i = 1; s->kernel && i < s->count; i++)
            in[i - 1] = contiguous(s, &s->tensors[i], &t, &stages[i - 1]);
        if (s->kernel)
            s->kernel(t.rows * t.columns, (void *)out.data, in[0], in[1], in[2]);
        else
            copy_matrix(t.rows, t.columns, s->tensors->element_size, (void *)out.data,
                        out.row_stride, out.column_stride, tile_of(s, &s->tensors[1], &t));
    }
}

static void run(sweep *s, int64_t tile_size, int64_t most_width, int64_t work, pool *threads) {
    int64_t rows = s->dims[s->rank - 2], columns = s->dims[s->rank - 1];
    s->width = size_min(columns, most_width);
    s->height = tile_size / s->width;
    s->across = (columns - 1) / s->width + 1;
    s->down = (rows - 1) / s->height + 1;
    s->tiles = s->down * s->across;
    for (int axis = 0; axis < s->rank - 2; axis++) s->tiles *= s->dims[axis];
    s->parts = (int)size_max(size_min(pool_threads(threads), work / (SWEEP_SHARED_WORK / 2)), 1);
    if (s->parts > 1)
        pool_run(threads, s->parts, run_part, s);
    else
        run_part(s, 0, 0);
}

void sweep_map(op_map kernel, int cost, const gy_shape *shape, const spaced *tensors, int count,
               pool *threads) {
    int64_t elements = shape_product(shape, 0, shape->rank);
    if (!elements) return;
    sweep s = {kernel, .count = count};
    merge_axes(&s, shape, tensors);
    bool is_flat = s.dims[s.rank - 1] == elements && elements >= 4 * LARGE_TILE;
    for (int i = 0; i < count; i++) is_flat = is_flat && s.tensors[i].strides[s.rank - 1] == 1;
    int64_t size = is_flat ? LARGE_TILE : TILE;
    run(&s, size, size, size_mul(elements, cost), threads);
}

void sweep_copy(const gy_shape *shape, spaced to, spaced from, pool *threads) {
    int64_t elements = shape_product(shape, 0, shape->rank);
    if (!elements) return;
    sweep s = {.count = 2};
    merge_axes(&s, shape, (spaced[]){to, from});

    /* A transpose goes by squares, whose rows run along the source's contiguous axis. */
    const int64_t *strides = s.tensors[1].strides;
    for (int axis = 0; axis < s.rank - 2 && strides[s.rank - 1] > 1; axis++)
        if (strides[axis] == 1) swap_axes(&s, axis, s.rank - 2);
    bool transposes = strides[s.rank - 1] > 1 && strides[s.rank - 2] == 1;
    run(&s, LARGE_TILE, transposes ? 128 : LARGE_TILE, elements, threads);
}
