/* Runs a nest by tiles. The last two axes form a matrix, which is cut into tiles that stay in L1:
   part of one row, or several whole rows if they are short. An access whose tile is contiguous is
   used where it lies, and any other goes through scratch memory. */
#include <string.h>

#include "backend/cpu/vm.h"

enum {
    TILE_ELEMENTS = 512,
    LONG_ROW = 48, /* from here on, a tile never spans rows */
};

typedef struct tiler {
    const nest *n;
    const tile_code *code;
    const slot *slots;
    char *scratch;
    int64_t index[GY_MAX_RANK]; /* of the tile's first element */
    int64_t rows, columns;      /* of the tile */
    char *tiles[NEST_MOST_TERMS + 1];
} tiler;

static int64_t size_of(const tiler *t, int axis) { return t->slots[t->n->dims[axis]].i; }

static char *element_at(matrix x, int64_t size, int64_t row, int64_t column) {
    return (char *)x.data + (row * x.row_stride + column * x.column_stride) * size;
}

/* The part of an access that starts at the tile, before any shift. */
static matrix matrix_of(const tiler *t, const term *access) {
    const int *strides = access->at.strides, rank = t->n->rank;
    int64_t skipped = 0;
    for (int axis = 0; axis < rank; axis++) skipped += t->index[axis] * t->slots[strides[axis]].i;
    return (matrix){address_of(t->slots, &access->at) + skipped * gy_dtype_size(access->dtype),
                    t->slots[strides[rank - 2]].i, t->slots[strides[rank - 1]].i};
}

static void copy_row(int64_t count, int64_t size, char *to, int64_t to_stride, const char *from,
                     int64_t from_stride) {
    copy_matrix(1, count, size, to, 0, to_stride, (matrix){from, 0, from_stride});
}

/* ---- Gathers, scatters and folds */

/* Combines `count` adjacent values into elements that are `stride` apart. */
static void combine(const tiler *t, const term *access, char *to, int64_t stride,
                    const char *values, int64_t count) {
    int64_t size = gy_dtype_size(access->dtype);
    char *sums = stride == 1 ? to : t->scratch + (size_t)(t->code->tile_count - 1) * TILE_BYTES;
    if (stride != 1) copy_row(count, size, sums, 1, to, stride);
    t->code->ops[access - t->n->terms].kernel(count, sums, sums, values, values);
    if (stride != 1) copy_row(count, size, to, stride, sums, 1);
}

/* A row that has one position moves as a whole, and any other an element at a time. */
static void move_shifted(const tiler *t, const term *access, char *tile) {
    matrix table = matrix_of(t, access), positions = matrix_of(t, &t->n->terms[access->shift]);
    int64_t size = gy_dtype_size(access->dtype), apart = t->slots[access->shift_stride].i * size;
    int64_t run = positions.column_stride || !table.column_stride ? 1 : t->columns;
    for (int64_t row = 0; row < t->rows; row++)
        for (int64_t column = 0; column < t->columns; column += run, tile += run * size) {
            int64_t position =
                *(const int64_t *)(void *)element_at(positions, sizeof position, row, column);
            char *entry = element_at(table, size, row, column) + position * apart;
            if (access->kind == TERM_SCATTER)
                combine(t, access, entry, run == 1 ? 1 : table.column_stride, tile, run);
            else if (run == 1 || table.column_stride == 1)
                memcpy(tile, entry, (size_t)(run * size));
            else
                copy_row(run, size, tile, 1, entry, table.column_stride);
        }
}

static void fold_tile(const tiler *t, const term *access, const char *tile) {
    const nest *n = t->n;
    matrix to = matrix_of(t, access);
    int64_t size = gy_dtype_size(access->dtype);
    if (n->fold_axis == n->rank - 1) {
        char *results = t->scratch + (size_t)(t->code->tile_count - 1) * TILE_BYTES;
        t->code->ops[access - n->terms].fold(t->rows, t->columns, 1, results, tile);
        copy_row(t->rows, size, (char *)to.data, to.row_stride, results, 1);
        return;
    }
    for (int64_t row = 0; row < t->rows; row++, tile += t->columns * size) {
        char *sums = element_at(to, size, row, 0);
        if (t->index[n->fold_axis] + (n->fold_axis == n->rank - 2 ? row : 0) == 0)
            copy_row(t->columns, size, sums, to.column_stride, tile, 1);
        else
            combine(t, access, sums, to.column_stride, tile, t->columns);
    }
}

/* ---- A tile */

static bool is_direct(const tiler *t, int access, matrix x) {
    return (x.column_stride == 1 || t->columns == 1) &&
           (t->rows == 1 || x.row_stride == t->columns) &&
           !nest_access(t->n, access)->shift_stride && !(t->code->buffered >> access & 1);
}

/* A load that repeats from tile to tile, such as that of a scalar, is laid out only once. */
static void read_access(tiler *t, int i) {
    const term *access = nest_access(t->n, i);
    if (access->kind == TERM_POSITION || access->kind > TERM_STORE) return;
    matrix x = matrix_of(t, access);
    bool is_direct_now = is_direct(t, i, x),
         had_scratch = t->tiles[i] == t->scratch + (size_t)i * TILE_BYTES;
    t->tiles[i] = is_direct_now ? (char *)x.data : t->scratch + (size_t)i * TILE_BYTES;
    if (is_direct_now || access->kind != TERM_LOAD) return;
    if (access->shift_stride)
        move_shifted(t, access, t->tiles[i]);
    else if (!had_scratch || x.row_stride ||
             (x.column_stride && t->columns < size_of(t, t->n->rank - 1)))
        copy_matrix(t->rows, t->columns, gy_dtype_size(access->dtype), t->tiles[i], t->columns, 1,
                    x);
}

static void write_access(const tiler *t, const term *access) {
    char *values = t->tiles[t->code->ops[access - t->n->terms].in[0]];
    if (access->kind == TERM_FOLD) fold_tile(t, access, values);
    if (access->kind == TERM_SCATTER) move_shifted(t, access, values);
    if (access->kind != TERM_STORE) return;
    matrix to = matrix_of(t, access);
    if (to.data != values)
        copy_matrix(t->rows, t->columns, gy_dtype_size(access->dtype), (void *)to.data,
                    to.row_stride, to.column_stride, (matrix){values, t->columns, 1});
}

/* A load may be read where it lies, so whatever takes one as it is goes before the stores of what
   has been computed or gathered, which may replace it. */
static bool is_late(const nest *n, const term *access) {
    const term *value = &n->terms[access->in[0]];
    return access->kind == TERM_STORE && (value->kind == TERM_APPLY || value->shift_stride);
}

static void run_tile(tiler *t) {
    const nest *n = t->n;
    char **tiles = t->tiles;
    for (int i = 0; i < nest_access_count(n); i++) read_access(t, i);
    for (const tile_op *op = t->code->ops + n->load_count;
         op < t->code->ops + n->count - n->store_count; op++)
        op->kernel(t->rows * t->columns, tiles[op->out], tiles[op->in[0]], tiles[op->in[1]],
                   tiles[op->in[2]]);
    for (int late = 0; late < 2; late++)
        for (const term *access = nest_stores(n); access < n->terms + n->count; access++)
            if (is_late(n, access) == late) write_access(t, access);
}

/* ---- A nest */

static void run_matrix(tiler *t) {
    const nest *n = t->n;
    int64_t *row = &t->index[n->rank - 2], *column = &t->index[n->rank - 1];
    int64_t rows = size_of(t, n->rank - 2), columns = size_of(t, n->rank - 1);
    int64_t width = n->fold_axis == n->rank - 1 ? columns : size_min(columns, TILE_ELEMENTS);
    int64_t height = columns < LONG_ROW ? TILE_ELEMENTS / width : 1;
    memset(t->tiles, 0, (size_t)n->load_count * sizeof *t->tiles);
    for (*row = 0; *row < rows; *row += height)
        for (*column = 0; *column < columns; *column += width) {
            t->rows = size_min(height, rows - *row);
            t->columns = size_min(width, columns - *column);
            run_tile(t);
        }
}

static void copy_whole_matrix(const tiler *t) {
    const nest *n = t->n;
    matrix to = matrix_of(t, &n->terms[1]);
    copy_matrix(size_of(t, n->rank - 2), size_of(t, n->rank - 1), gy_dtype_size(n->terms->dtype),
                (void *)to.data, to.row_stride, to.column_stride, matrix_of(t, n->terms));
}

/* False after the last. */
static bool next_matrix(tiler *t) {
    for (int axis = t->n->rank - 3; axis >= 0; t->index[axis--] = 0)
        if (++t->index[axis] < size_of(t, axis)) return true;
    return false;
}

void run_tiles(const nest *n, const tile_code *code, const slot *slots, char *tiles) {
    tiler t;
    t.n = n;
    t.code = code;
    t.slots = slots;
    t.scratch = tiles;
    for (int axis = 0; axis < n->rank; t.index[axis++] = 0)
        if (!size_of(&t, axis) && axis != n->fold_axis) return;
    if (n->is_long_fold) {
        code->ops[1].fold(size_of(&t, 0), size_of(&t, 1), size_of(&t, 2),
                          address_of(slots, &n->terms[1].at), address_of(slots, &n->terms->at));
        return;
    }
    for (int i = n->load_count; i < code->tile_count; i++)
        t.tiles[i] = tiles + (size_t)i * TILE_BYTES;
    do {
        if (nest_is_copy(n))
            copy_whole_matrix(&t);
        else
            run_matrix(&t);
    } while (next_matrix(&t));
}
