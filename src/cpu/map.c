/* Runs fused elementwise work and copies. The last two axes form a matrix, which is cut into tiles
   that stay in L1: part of one row, or several whole rows if they are short. A stream whose tile is
   contiguous is used where it lies, and any other goes through its slot's scratch tile. */
#include <string.h>

#include "cpu/kernels/inline.h"
#include "cpu/vm.h"

/* Work, in additions, from which another thread repays moving the data to its cache. */
enum { SHARED_WORK = 1 << 17 };

typedef struct map_job {
    const machine *m;
    const map_work *w;
    int64_t first, end; /* elements, in row-major order */
    int parts;
} map_job;

static int64_t size_of(const machine *m, const map_work *w, int axis) {
    return m->regs[w->dims[axis]].i;
}

static int64_t element_count(const machine *m, const map_work *w) {
    uint64_t count = 1; /* only an empty tensor's sizes can overflow */
    for (int i = 0; i < w->rank; i++) count *= (uint64_t)size_of(m, w, i);
    return (int64_t)count;
}

/* The stream's matrix number `outer`. */
static matrix matrix_of(const machine *m, const map_work *w, const map_stream *s, int64_t outer) {
    const char *data = address_of(m->regs, &s->at);
    for (int axis = w->rank - 3; axis >= 0; axis--) {
        data += outer % size_of(m, w, axis) * m->regs[s->at.strides[axis]].i * s->element_size;
        outer /= size_of(m, w, axis);
    }
    return (matrix){data, m->regs[s->at.strides[w->rank - 2]].i,
                    m->regs[s->at.strides[w->rank - 1]].i};
}

static char *element_at(const matrix *x, int size, int64_t row, int64_t column) {
    return (char *)x->data + (row * x->row_stride + column * x->column_stride) * size;
}

/* A rectangle of one matrix. It is either within one row, or spans all columns. */
typedef struct span {
    int64_t outer, row, column, rows, columns;
} span;

/* The largest rectangle that starts at element `*at` and ends by `end`; moves `*at` past it. */
static span next_span(const machine *m, const map_work *w, int64_t *at, int64_t end) {
    int64_t rows = size_of(m, w, w->rank - 2), columns = size_of(m, w, w->rank - 1),
            left = end - *at;
    span s = {0, 0, 0, rows, columns};
    if (*at || left < rows * columns) {
        s = (span){*at / columns / rows, *at / columns % rows, *at % columns, 1, 0};
        s.columns = size_min(columns - s.column, left);
        if (s.columns == columns) s.rows = size_min(rows - s.row, left / columns);
    }
    *at += s.rows * s.columns;
    return s;
}

static inline void run_tile(const map_work *w, int64_t n, void *const *slots) {
    if (w->fused)
        w->fused(n, slots);
    else
        w->kernels->run_steps(w->steps, w->step_count, n, slots);
}

static void map_span(const machine *m, const map_work *w, span s, char *tiles) {
    matrix streams[MAP_MAX_STREAMS];
    void *slots[MAP_MAX_SLOTS];
    uint8_t direct[MAP_MAX_STREAMS], loaded[MAP_MAX_STREAMS] = {0}, stored[MAP_MAX_STREAMS] = {0};
    int direct_count = 0, loaded_count = 0, stored_count = 0;
    int64_t width = size_min(s.columns, MAP_TILE);
    int64_t height =
        s.columns < MAP_LONG_ROW && s.rows > 1 ? size_min(s.rows, MAP_TILE / width) : 1;

    for (int i = w->stream_count; i < w->slot_count; i++) slots[i] = tiles + (size_t)i * TILE_BYTES;
    for (int i = 0; i < w->stream_count; i++) {
        const map_stream *stream = &w->streams[i];
        slots[i] = tiles + (size_t)i * TILE_BYTES;
        matrix x = matrix_of(m, w, stream, s.outer);
        x.data = element_at(&x, stream->element_size, s.row, s.column);
        streams[i] = x;
        bool contiguous =
            (x.column_stride == 1 || width == 1) && (height == 1 || x.row_stride == width);
        bool steady =
            (x.row_stride == 0 || s.rows == height) && (x.column_stride == 0 || width == s.columns);
        if ((contiguous && !stream->buffered) || stream->single)
            direct[direct_count++] = (uint8_t)i;
        else if (i >= w->input_count)
            stored[stored_count++] = (uint8_t)i;
        else if (steady)
            copy_matrix(height, width, stream->element_size, slots[i], width, 1, x);
        else
            loaded[loaded_count++] = (uint8_t)i;
    }

    for (int64_t row = 0; row < s.rows; row += height)
        for (int64_t column = 0; column < s.columns; column += width) {
            int64_t rows = size_min(height, s.rows - row),
                    columns = size_min(width, s.columns - column);
            for (int k = 0; k < direct_count; k++)
                slots[direct[k]] = element_at(&streams[direct[k]],
                                              w->streams[direct[k]].element_size, row, column);
            for (int k = 0; k < loaded_count; k++) {
                int i = loaded[k], size = w->streams[i].element_size;
                matrix from = {element_at(&streams[i], size, row, column), streams[i].row_stride,
                               streams[i].column_stride};
                copy_matrix(rows, columns, size, slots[i], columns, 1, from);
            }
            run_tile(w, rows * columns, slots);
            for (int k = 0; k < stored_count; k++) {
                int i = stored[k], size = w->streams[i].element_size;
                copy_matrix(rows, columns, size, element_at(&streams[i], size, row, column),
                            streams[i].row_stride, streams[i].column_stride,
                            (matrix){slots[i], columns, 1});
            }
        }
}

static void copy_span(const machine *m, const map_work *w, span s) {
    int size = w->streams->element_size;
    matrix from = matrix_of(m, w, &w->streams[0], s.outer),
           to = matrix_of(m, w, &w->streams[1], s.outer);
    from.data = element_at(&from, size, s.row, s.column);
    copy_matrix(s.rows, s.columns, size, element_at(&to, size, s.row, s.column), to.row_stride,
                to.column_stride, from);
}

static inline void map_flat(const reg *r, const map_work *w, int64_t at, int64_t end, char *tiles) {
    void *slots[MAP_MAX_SLOTS];
    for (int i = w->stream_count; i < w->slot_count; i++) slots[i] = tiles + (size_t)i * TILE_BYTES;
    for (; at < end; at += MAP_TILE) {
        for (int i = 0; i < w->stream_count; i++) {
            const map_stream *s = &w->streams[i];
            slots[i] = address_of(r, &s->at) + (s->single ? 0 : at * s->element_size);
        }
        run_tile(w, size_min(MAP_TILE, end - at), slots);
    }
}

static void copy_flat(const reg *r, const map_work *w, int64_t at, int64_t end) {
    int64_t size = w->streams->element_size;
    memcpy(address_of(r, &w->streams[1].at) + at * size,
           address_of(r, &w->streams[0].at) + at * size, (size_t)((end - at) * size));
}

static inline char *tiles_of(const machine *m, int worker) {
    return m->run->tiles + (size_t)worker * (size_t)m->run->program->plan.most_slots * TILE_BYTES;
}

static inline void run_range(const machine *m, const map_work *w, int64_t at, int64_t end,
                             int worker) {
    char *tiles = tiles_of(m, worker);
    if (w->flat && w->step_count)
        map_flat(m->regs, w, at, end, tiles);
    else if (w->flat)
        copy_flat(m->regs, w, at, end);
    while (!w->flat && at < end) {
        span s = next_span(m, w, &at, end);
        if (w->step_count)
            map_span(m, w, s, tiles);
        else
            copy_span(m, w, s);
    }
}

/* Parts end on multiples of 64 elements, so that threads seldom share a cache line. */
static int64_t part_start(const map_job *j, int part) {
    return part == j->parts ? j->end : j->first + (j->end - j->first) / j->parts * part / 64 * 64;
}

static void run_part(void *job, int part, int worker) {
    const map_job *j = job;
    run_range(j->m, j->w, part_start(j, part), part_start(j, part + 1), worker);
}

NOINLINE void run_any(const machine *m, const map_work *w) {
    int64_t count = element_count(m, w);
    map_job j = {m, w, share_at(m, count, m->first_row), share_at(m, count, m->end_row), 1};
    count = j.end - j.first;
    if (count * w->cost >= SHARED_WORK)
        j.parts = (int)size_min(pool_threads(m->pool), count * w->cost / (SHARED_WORK / 2));
    if (j.parts > 1)
        pool_run(m->pool, j.parts, run_part, &j);
    else
        run_range(m, w, j.first, j.end, m->worker);
}

/* Small work is one flat tile, and then the set-up is most of its cost. */
void run_map(const machine *m, const map_work *w) {
    const reg *r = m->regs;
    int64_t count = r[w->dims[1]].i;
    if (!w->flat || count > MAP_TILE || !has_all_rows(m)) {
        run_any(m, w);
    } else if (w->step_count) {
        void *slots[MAP_MAX_SLOTS];
        char *tiles = tiles_of(m, m->worker);
        int i = 0;
        for (; i < w->stream_count; i++) slots[i] = address_of(r, &w->streams[i].at);
        for (; i < w->slot_count; i++) slots[i] = tiles + (size_t)i * TILE_BYTES;
        run_tile(w, count, slots);
    } else if (count) {
        copy_flat(r, w, 0, count);
    }
}

/* ---- Reductions */

typedef struct reduce_job {
    const machine *m;
    const reduce_work *w;
    int parts;
} reduce_job;

static void reduce_range(const reg *r, const reduce_work *w, int64_t first, int64_t end) {
    int64_t n = r[w->n].i, inner = r[w->inner].i, skipped = first * inner * w->element_size;
    if (inner)
        w->kernel(end - first, n, inner, address_of(r, &w->out) + skipped,
                  address_of(r, &w->in) + skipped * n);
}

static void reduce_part(void *job, int part, int worker) {
    (void)worker;
    const reduce_job *j = job;
    int64_t outer = j->m->regs[j->w->outer].i;
    reduce_range(j->m->regs, j->w, outer * part / j->parts, outer * (part + 1) / j->parts);
}

void run_reduce(const machine *m, const reduce_work *w) {
    const reg *r = m->regs;
    int64_t outer = r[w->outer].i, work = size_mul(size_mul(outer, r[w->n].i), r[w->inner].i);
    reduce_job j = {
        m, w, work < SHARED_WORK || m->lengths ? 1 : (int)size_min(pool_threads(m->pool), outer)};
    if (j.parts > 1)
        pool_run(m->pool, j.parts, reduce_part, &j);
    else
        reduce_range(r, w, share_at(m, outer, m->first_row), share_at(m, outer, m->end_row));
}
