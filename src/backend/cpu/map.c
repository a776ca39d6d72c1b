/* Runs maps and copies. The last two axes form a matrix. A routine that can take its rows as they
   lie does so. Otherwise it is cut into tiles that stay in L1: part of one row, or several whole
   rows if they are short. An access whose tile is contiguous is used where it lies, and any other
   goes through its slot's scratch tile. */
#include <string.h>

#include "backend/cpu/kernels/inline.h"
#include "backend/cpu/vm.h"

enum { LONG_ROW = 48 }; /* from here on, a tile never spans rows */

typedef struct map_job {
    const machine *m;
    const nest *n;
    int64_t first, end; /* elements, in row-major order */
    int parts;
} map_job;

static int64_t size_of(const reg *r, const nest *n, int axis) { return r[n->dims[axis]].i; }

static int64_t element_size(const term *access) {
    static const uint8_t sizes[] = {
        [GY_F32] = 4, [GY_F64] = 8, [GY_I32] = 4, [GY_I64] = 8, [GY_U8] = 1, [GY_BOOL] = 1};
    return sizes[access->dtype];
}

/* A rectangle of one matrix. It is either within one row, or spans all columns. */
typedef struct span {
    int64_t outer, row, column, rows, columns;
} span;

/* The largest rectangle that starts at element `*at` and ends by `end`; moves `*at` past it. */
static span next_span(const reg *r, const nest *n, int64_t *at, int64_t end) {
    int64_t rows = size_of(r, n, n->rank - 2), columns = size_of(r, n, n->rank - 1),
            left = end - *at;
    span s = {0, 0, 0, rows, columns};
    if (n->code->is_flat) {
        s = (span){0, 0, *at, 1, left};
    } else if (*at || left < rows * columns) {
        s = (span){*at / columns / rows, *at / columns % rows, *at % columns, 1, 0};
        s.columns = size_min(columns - s.column, left);
        if (s.columns == columns) s.rows = size_min(rows - s.row, left / columns);
    }
    *at += s.rows * s.columns;
    return s;
}

static char *element_at(const matrix *x, int64_t size, int64_t row, int64_t column) {
    return (char *)x->data + (row * x->row_stride + column * x->column_stride) * size;
}

/* The part of an access that the span covers. */
static inline matrix matrix_of(const reg *r, const nest *n, const term *access, const span *s) {
    const int *strides = access->at.strides;
    matrix x = {address_of(r, &access->at), r[strides[n->rank - 2]].i, r[strides[n->rank - 1]].i};
    char *data = element_at(&x, element_size(access), s->row, s->column);
    for (int64_t axis = n->rank - 3, outer = s->outer; outer; outer /= r[n->dims[axis--]].i)
        data += outer % r[n->dims[axis]].i * r[strides[axis]].i * element_size(access);
    x.data = data;
    return x;
}

/* A thread's scratch is a frame, and then its tiles. */
static frame *frame_of(const machine *m, int worker) {
    return (frame *)(void *)(m->run->scratch + worker * scratch_bytes(m->run->code));
}

static inline void run_rows(const reg *r, const nest *n, const span *s, frame *f) {
    rectangle all;
    all.rows = s->rows;
    all.columns = s->columns;
    for (int i = 0; i < nest_access_count(n); i++) {
        matrix x = matrix_of(r, n, nest_access(n, i), s);
        all.of[i] =
            (struct rectangle_rows){(char *)x.data, x.row_stride * element_size(nest_access(n, i))};
    }
    n->code->run(&all, f, NULL);
}

static void run_tile(const nest *n, int64_t count, char *const *slots, frame *f) {
    const nest_code *c = n->code;
    if (c->takes_rows || !routine_takes(c, count)) {
        for (const tile_step *s = c->steps; s < c->steps + nest_op_count(n); s++)
            s->kernel(count, slots[s->out], slots[s->in[0]], slots[s->in[1]], slots[s->in[2]]);
        return;
    }
    rectangle row;
    row.rows = 1;
    row.columns = count;
    for (int i = 0; i < nest_access_count(n); i++) row.of[i] = (struct rectangle_rows){slots[i], 0};
    c->run(&row, f, NULL);
}

static void run_tiles(const machine *m, const nest *n, span s, frame *f) {
    char *tiles = (char *)f + m->run->code->emitted.frame_bytes, *slots[NEST_MOST_TERMS];
    matrix all[NEST_MOST_ACCESSES];
    enum { DIRECT, STEADY, LOADED, STORED } ways[NEST_MOST_ACCESSES] = {DIRECT};
    int64_t width = size_min(s.columns, TILE_ELEMENTS), accesses = nest_access_count(n);
    int64_t height =
        s.columns < LONG_ROW && s.rows > 1 ? size_min(s.rows, TILE_ELEMENTS / width) : 1;

    for (int i = 0; i < n->code->slot_count; i++) slots[i] = tiles + (size_t)i * TILE_BYTES;
    for (int i = 0; i < accesses; i++) {
        matrix x = all[i] = matrix_of(m->regs, n, nest_access(n, i), &s);
        bool contiguous =
            (x.column_stride == 1 || width == 1) && (height == 1 || x.row_stride == width);
        bool steady =
            (x.row_stride == 0 || s.rows == height) && (x.column_stride == 0 || width == s.columns);
        ways[i] = contiguous && !(n->code->buffered >> i & 1) ? DIRECT
                  : i >= n->load_count                        ? STORED
                  : steady                                    ? STEADY
                                                              : LOADED;
        if (ways[i] == STEADY)
            copy_matrix(height, width, element_size(&n->terms[i]), slots[i], width, 1, x);
    }

    for (int64_t row = 0; row < s.rows; row += height)
        for (int64_t column = 0; column < s.columns; column += width) {
            int64_t rows = size_min(height, s.rows - row),
                    columns = size_min(width, s.columns - column);
            for (int i = 0; i < accesses; i++) {
                int64_t size = element_size(nest_access(n, i));
                matrix x = {element_at(&all[i], size, row, column), all[i].row_stride,
                            all[i].column_stride};
                if (ways[i] == DIRECT) slots[i] = (char *)x.data;
                if (ways[i] == LOADED) copy_matrix(rows, columns, size, slots[i], columns, 1, x);
            }
            run_tile(n, rows * columns, slots, f);
            for (int i = n->load_count; i < accesses; i++) {
                int64_t size = element_size(nest_access(n, i));
                if (ways[i] == STORED)
                    copy_matrix(rows, columns, size, element_at(&all[i], size, row, column),
                                all[i].row_stride, all[i].column_stride,
                                (matrix){slots[i], columns, 1});
            }
        }
}

static inline void copy_span(const reg *r, const nest *n, const span *s) {
    matrix from = matrix_of(r, n, &n->terms[0], s), to = matrix_of(r, n, &n->terms[1], s);
    int64_t size = element_size(n->terms);
    if (s->rows == 1 && from.column_stride == 1 && to.column_stride == 1)
        memcpy((void *)to.data, from.data, (size_t)(s->columns * size));
    else
        copy_matrix(s->rows, s->columns, size, (void *)to.data, to.row_stride, to.column_stride,
                    from);
}

static void run_range(const machine *m, const nest *n, int64_t at, int64_t end, int worker) {
    while (at < end) {
        span s = next_span(m->regs, n, &at, end);
        if (nest_is_copy(n))
            copy_span(m->regs, n, &s);
        else if (n->code->takes_rows && routine_takes(n->code, s.columns))
            run_rows(m->regs, n, &s, frame_of(m, worker));
        else
            run_tiles(m, n, s, frame_of(m, worker));
    }
}

/* Parts end on multiples of 64 elements, so that threads seldom share a cache line. */
static int64_t part_start(const map_job *j, int part) {
    return part == j->parts ? j->end : j->first + (j->end - j->first) / j->parts * part / 64 * 64;
}

static void run_part(void *job, int part, int worker) {
    const map_job *j = job;
    run_range(j->m, j->n, part_start(j, part), part_start(j, part + 1), worker);
}

NOINLINE void run_any(const machine *m, const nest *n) {
    uint64_t all = 1; /* only an empty tensor's sizes can overflow */
    for (int i = 0; i < n->rank; i++) all *= (uint64_t)size_of(m->regs, n, i);
    map_job j = {m, n, share_at(m, (int64_t)all, m->first_row),
                 share_at(m, (int64_t)all, m->end_row), 1};
    int64_t work = (j.end - j.first) * n->cost;
    if (work >= SHARED_NEST)
        j.parts = (int)size_min(pool_threads(m->pool), work / (SHARED_NEST / 2));
    if (j.parts > 1)
        pool_run(m->pool, j.parts, run_part, &j);
    else
        run_range(m, n, j.first, j.end, m->worker);
}

/* Small work is mostly one row, and then finding its place is most of its cost. */
void run_map(const machine *m, const nest *n) {
    const nest_code *c = n->code;
    span row = {.rows = 1, .columns = size_of(m->regs, n, 1)};
    bool is_small = c->is_flat && has_all_rows(m) && row.columns > 0 &&
                    size_mul(row.columns, n->cost) < SHARED_NEST;
    if (is_small && nest_is_copy(n))
        copy_span(m->regs, n, &row);
    else if (is_small && c->takes_rows && routine_takes(c, row.columns))
        run_rows(m->regs, n, &row, frame_of(m, m->worker));
    else
        run_any(m, n);
}
