/* The streams and axes of elementwise work, and the copies that are nothing more. */
#include "plan/planner.h"

/* Merges each axis into the next where every stream steps over the two as over one. */
void map_set_axes(planner *p, map_work *w, const ir_type *type) {
    int rank = 0;
    for (int i = 0; i < type->rank; i++) {
        if (dim_is(type->dims[i], 1)) continue;
        int size = reg_of_dim(p, type->dims[i]);
        bool merges = rank > 0;
        for (int s = 0; merges && s < w->stream_count; s++) {
            const int *strides = w->streams[s].at.strides;
            merges = reg_is_product(p, strides[rank - 1], strides[i], size);
        }
        w->dims[rank - merges] = merges ? reg_apply(p, I_MUL, w->dims[rank - 1], size) : size;
        for (int s = 0; s < w->stream_count; s++)
            w->streams[s].at.strides[rank - merges] = w->streams[s].at.strides[i];
        rank += !merges;
    }
    for (; rank < 2; rank++) {
        w->dims[1] = w->dims[0];
        w->dims[0] = reg_int(p, 1);
        for (int s = 0; s < w->stream_count; s++) {
            int *strides = w->streams[s].at.strides;
            strides[1] = strides[0];
            strides[0] = reg_int(p, rank == 0 && !w->streams[s].single);
        }
    }
    w->rank = rank;
    w->flat = rank == 2 && reg_is(p, w->dims[0], 1);
    for (const map_stream *s = w->streams; s < w->streams + w->stream_count; s++)
        w->flat = w->flat && !s->buffered && (s->single || reg_is(p, s->at.strides[1], 1));
}

map_work *map_new(planner *p, int streams, int steps) {
    arena *a = &p->plan->arena;
    map_work *w = ARENA_NEW(a, map_work, 1);
    if (w) w->streams = ARENA_NEW(a, map_stream, streams);
    if (w) w->steps = ARENA_NEW(a, map_step, steps);
    return planner_failed(p) ? NULL : w;
}

int map_add_stream(planner *p, map_work *w, gy_dtype dtype, place at) {
    w->streams[w->stream_count] =
        (map_stream){touch(p, at), NULL, dtype, (int)gy_dtype_size(dtype), false, false};
    return w->stream_count++;
}

void emit_copy(planner *p, const ir_type *type, place to, place from) {
    touch(p, to);
    int held = register_at(from.at.base, from.at.offset);
    if (held && to.at.base != REG_SELF && type_is_static(type) && type_count(type) == 1) {
        emit_transfer(p, I_STORE_1, type, held, to, reg_int(p, 0), reg_int(p, 0));
        return;
    }
    map_work *w = place_same(to, from, type) ? NULL : map_new(p, 2, 0);
    if (!w) return;
    map_add_stream(p, w, type->dtype, from);
    map_add_stream(p, w, type->dtype, to);
    w->input_count = w->cost = 1;
    map_set_axes(p, w, type);
    emit(p, (instruction){I_COPY, .work = w});
}

void emit_transfer(planner *p, opcode first, const ir_type *type, int r, place at, int index,
                   int stride) {
    int64_t size = gy_dtype_size(type->dtype);
    int step = reg_apply(p, I_MUL, stride, reg_int(p, size));
    strided a = touch(p, at);
    emit(p, (instruction){
                (opcode)(first + (size > 1) + (size > 4)), r, a.base, index, step, {a.offset}});
}
