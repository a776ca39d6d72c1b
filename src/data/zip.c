/* Implements zip, which reads datasets side by side. Its cells and its position are those of the
   parts, end to end. */
#include "data/cursor.h"
#include "data/dataset.h"

static bool zip_at(cursor *c, int64_t pass, int64_t index, cell *out, const reader *r) {
    for (int i = 0; i < c->stage->input_count; i++) {
        if (!cursor_at(c->inputs[i], pass, index, out, r)) return false;
        out += c->stage->inputs[i]->layout.leaves.count;
    }
    return true;
}

/* The position begins with whether a part has ended, so that the others are then left alone. */
static gy_status zip_next(cursor *c, int64_t pass, int64_t *position, cell *out, const reader *r) {
    int64_t *ended = position++;
    gy_status status = *ended ? GY_END_OF_DATA : GY_OK;
    for (int i = 0; i < c->stage->input_count && status == GY_OK; i++) {
        status = cursor_next(c->inputs[i], pass, position, out, r);
        out += c->stage->inputs[i]->layout.leaves.count;
        position += c->stage->inputs[i]->position_size;
    }
    *ended = status == GY_END_OF_DATA;
    return status;
}

static const stage_kind zip_kind = {"dataset_zip", sizeof(stage), 0,
                                    zip_at,        zip_next,      .only_moves = true};

static int64_t common_run(int64_t a, int64_t b) {
    return a == b || size_max(a, b) == INT64_MAX ? size_min(a, b) : 0;
}

static bool add_part(stage *s, const gy_zip_part *part, error *e) {
    if (!part->dataset || !part->path)
        return error_set(e, GY_INVALID, "a part or its path is NULL");
    const error *failure = &part->dataset->error;
    if (failure->status != GY_OK) return error_set(e, failure->status, "%s", failure->message);
    if (part->dataset->context != s->context)
        return error_set(e, GY_INVALID, "\"%s\" is from another context", part->path);

    stage *input = s->inputs[s->input_count++] = stage_retain(part->dataset->stage);
    s->size += input->size;
    s->functions += input->functions;
    s->length = size_min(s->length, input->length); /* GY_ANY is the least of all */
    s->endless &= input->endless;
    s->indexed &= input->indexed;
    s->shuffled |= input->shuffled;
    s->reshuffles |= input->reshuffles;
    s->run = common_run(s->run, input->run);
    s->position_size += input->position_size;
    stage_identify_input(s, &input->identity);
    stage_identify(s, input->indexed);
    return layout_include(&s->layout, &s->arena, part->path, &input->layout);
}

gy_status gy_dataset_zip(gy_context *context, const gy_zip_part *parts, int64_t count,
                         gy_dataset **out) {
    gy_status status;
    stage *s = source_start(context, &zip_kind, NULL, NULL, out, &status);
    if (!s) return status;
    error *e = &(*out)->error;
    s->length = GY_ENDLESS;
    s->run = INT64_MAX;
    s->endless = s->indexed = true;
    if (check_list("parts", parts, count, e)) s->inputs = ARENA_NEW(&s->arena, stage *, count);
    for (int64_t i = 0; s->inputs && i < count; i++)
        if (!add_part(s, &parts[i], e)) break;
    if (s->indexed) s->position_size = 1;
    return source_finish(out);
}
