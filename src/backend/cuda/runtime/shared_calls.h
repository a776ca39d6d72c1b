
/* ---- The reference kernels that a team shares out by element */

DEVICE bool is_out_of_range(const team *t, const int64_t *positions, int64_t count, int64_t size) {
    bool found = false;
    for (int64_t i = afresh(t->rank); i < count; i += t->size)
        found |= (uint64_t)positions[i] >= (uint64_t)size;
    return found;
}

/* Fills out [rows, count] with the elements from `first` on of each row's draw. */
APART void draw_uniform(team t, random_key key, const int64_t *draws, int64_t rows, gy_dtype dtype,
                        void *out, int64_t first, int64_t count) {
    int64_t each = dtype == GY_F32 ? 4 : 2, blocks = (first % each + count + each - 1) / each;
    for (int64_t at = t.rank; count && at < rows * blocks; at += t.size) {
        int64_t row = at / blocks, position = first / each + at % blocks;
        key.draw = (uint64_t)draws[row];
        block x = philox(counter_at(key, (uint64_t)position), key.seed);
        ALWAYS_UNROLLED for (int k = 0; k < 4; k++) {
            int64_t i = position * each + k - first;
            if (k >= each || i < 0 || i >= count) continue;
            if (dtype == GY_F32) ((f32s *)out)[row * count + i] = to_f32(x.word[k]);
            if (dtype == GY_F64)
                ((f64s *)out)[row * count + i] = to_f64(x.word[2 * k % 4], x.word[(2 * k + 1) % 4]);
        }
    }
}

/* Narrows a tensor to one entry of its first `axes` axes. */
DEVICE void take_row(gy_tensor *x, int axes, int64_t row) {
    for (int i = 0; i < axes; i++) x->shape.dims[i] = 1;
    x->data = (char *)x->data + row * tensor_bytes(x);
}

/* A table of packed rows other than their order. A thread takes one trip of one group, and finds
   where that starts by counting what comes before it. */
APART void fill_packed_table(team t, packed_table which, int64_t *out, const int64_t *lengths,
                             const int64_t *sorted, int64_t rows, int64_t trips, int64_t groups) {
    for (int64_t entry = t.rank; entry <= groups * trips; entry += t.size) {
        int64_t group = trips ? entry / trips : groups, trip = entry - group * trips, at = 0,
                own = 0;
        PARTLY_UNROLLED for (int64_t i = 0; i < rows; i++) {
            int64_t counted = own < group ? trips : own == group ? trip : 0;
            at += size_max(size_min(lengths[sorted[i]], counted), 0);
            own = own + 1 < groups ? own + 1 : 0;
        }
        if (which == PACKED_STARTS) out[entry] = at;
        if (which == PACKED_STARTS || group == groups) continue;
        for (int64_t i = group; i < rows && trip < lengths[sorted[i]]; i += groups)
            out[at++] = which == PACKED_TRIPS ? trip : sorted[i];
    }
}

/* A thread finds an entry's place by counting those that precede it. That takes the square of a
   lane's length, so if threads would have too many entries each, one thread sorts each lane. */
APART void sort_by_team(team t, const op_call *c) {
    enum { MOST_COUNTED_BY_A_THREAD = 200 };
    fold_box box = lanes_of(c);
    int64_t count = box.outer * box.n * box.inner;
    bool counts = pieces_of(count, t.size) <=
                  MOST_COUNTED_BY_A_THREAD * pieces_of(box.outer * box.inner, t.size);
    int64_t jobs = counts ? count : box.n ? box.outer * box.inner : 0;
    for (int64_t job = t.rank; job < jobs; job += t.size) {
        int64_t own = job % box.n, place = 0;
        sort_lane l = sort_lane_at(c, box, counts ? job / box.n : job);
        if (!counts) {
            sort_whole_lane(l, box.n);
            continue;
        }
        int64_t key = sort_key(&l, own);
        for (int64_t i = 0; i < box.n; i++) place += precedes_key(&l, i, own, key);
        l.positions[place * l.stride] = own;
    }
}

/* The integer that a fold of that type starts from. */
DEVICE int64_t fold_start(combination how, gy_dtype dtype) {
    int64_t most = dtype == GY_I32    ? INT32_MAX
                   : dtype == GY_U8   ? UINT8_MAX
                   : dtype == GY_BOOL ? 1
                                      : INT64_MAX;
    return how == BY_SUM ? 0 : how == BY_MINIMUM ? most : most <= UINT8_MAX ? 0 : -most - 1;
}

/* A fold of integers; or an argmax of any type, which then `finds` the first place of the maximum.
 */
APART void fold_by_team(team t, const op_call *c, combination how, bool finds) {
    fold_box box = lanes_of(c);
    int64_t outputs = box.outer * box.inner;
    lanes own = lanes_for(outputs, box.n, t.blocks, box.inner == 1, 4);
    for (int64_t at = t.block * own.outputs + own.output; at - own.output < outputs;
         at += t.blocks * own.outputs) {
        sort_lane l = sort_lane_at(c, box, at < outputs ? at : 0);
        int64_t so_far = fold_start(how, c->in->dtype), place = own.own;
        PARTLY_UNROLLED for (int64_t i = own.own; i < box.n; i += own.count) {
            int64_t next = combined_i64(how, so_far, sort_key(&l, i));
            if (next != so_far) place = i;
            so_far = next;
        }
        int64_t whole = combine_lanes_i64(own, how, so_far);
        if (finds) whole = combine_lanes_i64(own, BY_MINIMUM, so_far == whole ? place : INT64_MAX);
        if (at >= outputs || own.own) continue;
        if (c->out.dtype == GY_I64) ((i64s *)c->out.data)[at] = whole;
        if (c->out.dtype == GY_I32) ((i32s *)c->out.data)[at] = (int32_t)whole;
        if (c->out.dtype >= GY_U8) ((u8s *)c->out.data)[at] = (uint8_t)whole;
    }
}

/* A running sum. Each lane of an output adds up a stretch of the terms, learns the sum of the
   stretches before its own, and goes over its own again. */
#define RUNNING_SUM(T)                                                                             \
    APART void running_sum_##T(team t, const op_call *c) {                                         \
        fold_box box = lanes_of(c);                                                                \
        int64_t outputs = box.outer * box.inner;                                                   \
        lanes own = lanes_for(outputs, box.n, t.blocks, false, 64);                                \
        int64_t each = pieces_of(box.n, own.count), first = own.own * each;                        \
        T##_sum *sums = (T##_sum *)SHARED;                                                         \
        for (int64_t at = t.block * own.outputs + own.output; at - own.output < outputs;           \
             at += t.blocks * own.outputs) {                                                       \
            int64_t start = at / box.inner * (box.n - 1) * box.inner + at,                         \
                    end = at < outputs ? size_min(box.n, first + each) : 0;                        \
            const T *x = (const T *)c->in->data;                                                   \
            T *y = (T *)c->out.data;                                                               \
            T##_sum so_far = 0;                                                                    \
            PARTLY_UNROLLED for (int64_t i = first; own.count > 1 && i < end; i++) {               \
                so_far += (T##_sum)x[start + i * box.inner];                                       \
            }                                                                                      \
            sums[THREAD] = so_far;                                                                 \
            block_barrier();                                                                       \
            so_far = 0;                                                                            \
            for (int i = 0; i < own.own; i++) so_far += sums[own.output + i * own.apart];          \
            block_barrier();                                                                       \
            PARTLY_UNROLLED for (int64_t i = first; i < end; i++) {                                \
                y[start + i * box.inner] = (T)(so_far += (T##_sum)x[start + i * box.inner]);       \
            }                                                                                      \
        }                                                                                          \
    }
EACH_TYPE(RUNNING_SUM)
