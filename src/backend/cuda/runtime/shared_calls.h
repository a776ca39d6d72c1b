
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
