#include "replicas/sharing.h"

#include <string.h>

#include "data/cursor.h"
#include "data/tensor.h"

/* ---- A hub reads the dataset for the replicas of its host, and keeps the latest round of batches.
   They run in step, so the first to ask reads a round and the rest find it there. */

typedef struct hub {
    atomic_int references;
    stage *source;
    int64_t width; /* the batches in a round */

    pthread_mutex_t lock; /* guards all that follows */
    cursor *cursor;
    shelf held;
    bool is_filled;
    int64_t pass, count;
    int64_t positions[]; /* before the round, and after it */
} hub;

static void hub_release(hub *h) {
    if (!h || atomic_fetch_sub(&h->references, 1) > 1) return;
    stage *source = h->source;
    cursor_free(h->cursor);
    shelf_free(&h->held, source);
    pthread_mutex_destroy(&h->lock);
    memory_free(&source->context->allocator, h);
    stage_release(source);
}

static hub *hub_new(stage *source, int64_t width, error *e) {
    size_t size = sizeof(hub) + 2 * (size_t)source->position_size * sizeof(int64_t);
    hub *h = memory_zeroed(&source->context->allocator, size, e);
    if (!h) return NULL;
    atomic_init(&h->references, 1);
    h->source = stage_retain(source);
    h->width = width;
    h->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    return h;
}

/* Holds the round at `position`, and moves that past it. */
static bool hub_read(hub *h, uint64_t seed, int64_t pass, int64_t *position, const reader *r) {
    const stage *s = h->source;
    int64_t *start = h->positions, *end = start + s->position_size;
    if (!h->is_filled || h->cursor->seed != seed || h->pass != pass ||
        memcmp(start, position, (size_t)s->position_size * sizeof *start) != 0) {
        h->is_filled = false;
        if (!cursor_renew(&h->cursor, s, seed, r) || !shelf_reserve(&h->held, s, h->width, r))
            return false;
        h->pass = pass;
        position_copy(s, start, position);
        position_copy(s, end, position);
        for (h->count = 0; h->count < h->width; h->count++) {
            gy_status status = cursor_next(h->cursor, pass, end, h->held.at[h->count].cells, r);
            if (status == GY_END_OF_DATA) break;
            if (status != GY_OK) return false;
        }
        h->is_filled = true;
    }
    position_copy(s, position, end);
    return true;
}

/* ---- Reading */

typedef struct shared_stage {
    stage base;
    hub *hub; /* NULL if it is on another host */
    dealing how;
    int64_t readers, place;
} shared_stage;

typedef struct shared_cursor {
    cursor base;
    gy_tensor *message; /* room for a position and a batch */
} shared_cursor;

static bool take_part(const shared_stage *s, int leaf, gy_tensor x, int64_t rows, cell *out,
                      const reader *r) {
    const gy_spec *spec = &s->base.spec[leaf];
    if (s->how == DEAL_ROWS) {
        if (x.shape.dims[0] != rows)
            return error_set(r->error, GY_INVALID,
                             "a batch cannot be cut: \"%s\" and \"%s\" differ in their rows",
                             s->base.spec->path, spec->path);
        portion p = portion_of(rows, s->readers, s->place);
        if (p.count) x.data = (char *)x.data + p.first * bytes_from_axis(x.dtype, &x.shape, 1);
        x.shape.dims[0] = p.count;
    }
    return cell_assign(&out[leaf], spec, &x, r);
}

static gy_status take_from_hub(const shared_stage *s, cell *out, const reader *r) {
    int64_t slot = s->how == DEAL_IN_TURN ? s->place : 0;
    if (slot >= s->hub->count) return GY_END_OF_DATA;
    const cell *batch = s->hub->held.at[slot].cells;
    for (int i = 0; i < s->base.layout.leaves.count; i++)
        if (!take_part(s, i, batch[i].tensor, batch->tensor.shape.dims[0], out, r))
            return r->error->status;
    return GY_OK;
}

static gy_status local_next(cursor *c, int64_t pass, int64_t *position, cell *out,
                            const reader *r) {
    const shared_stage *s = (const shared_stage *)c->stage;
    pthread_mutex_lock(&s->hub->lock);
    gy_status status =
        hub_read(s->hub, c->seed, pass, position, r) ? take_from_hub(s, out, r) : r->error->status;
    pthread_mutex_unlock(&s->hub->lock);
    return status;
}

/* Replica 0 sends the next position, and the batch unless the data has ended. */
static gy_status remote_next(cursor *c, int64_t pass, int64_t *position, cell *out,
                             const reader *r) {
    const shared_stage *s = (const shared_stage *)c->stage;
    gy_tensor *message = ((shared_cursor *)c)->message;
    int leaves = s->base.layout.leaves.count, count = 0;
    replica *self = replica_still_there(s->base.context->replica, r->error);
    if (!self) return r->error->status;
    if (replica_leads(self) && hub_read(s->hub, c->seed, pass, position, r)) {
        message[count++] = (gy_tensor){GY_I64, GY_SHAPE(s->base.position_size), position};
        for (int i = 0; s->hub->count && i < leaves; i++)
            message[count++] = s->hub->held.at->cells[i].tensor;
    }
    if (!replica_gather(self, (offer){TOPIC_READ}, message, count, r->error))
        return r->error->status;
    const parcel *p = replica_parcel(self, 0);
    position_copy(&s->base, position, parcel_tensor(p, 0).data);
    if (parcel_count(p) == 1) return GY_END_OF_DATA;
    for (int i = 0; i < leaves; i++)
        if (!take_part(s, i, parcel_tensor(p, 1 + i), parcel_tensor(p, 1).shape.dims[0], out, r))
            return r->error->status;
    return GY_OK;
}

static bool remote_open(cursor *c, const reader *r) {
    size_t size = (size_t)(1 + c->stage->layout.leaves.count) * sizeof(gy_tensor);
    return (((shared_cursor *)c)->message = memory_new(r->allocator, size, r->error)) != NULL;
}

static void remote_close(cursor *c) {
    memory_free(&c->stage->context->allocator, ((shared_cursor *)c)->message);
}

static void shared_destroy(stage *s) { hub_release(((shared_stage *)s)->hub); }

/* The data behind a shared dataset is compared as it is set up. What is left to know is who gets
 * which part.
 */
static uint64_t shared_digest(const stage *s) {
    return ((const shared_stage *)s)->how == DEAL_WHOLE;
}

static const stage_kind local_kind = {"iterator_distribute", sizeof(shared_stage),
                                      .next = local_next, .destroy = shared_destroy,
                                      .digest = shared_digest};
static const stage_kind remote_kind = {"iterator_distribute",     sizeof(shared_stage),
                                       sizeof(shared_cursor),     .next = remote_next,
                                       .open = remote_open,       .close = remote_close,
                                       .destroy = shared_destroy, .digest = shared_digest};

/* ---- Setting up. The dataset's owner describes it: these facts, each leaf's path and type, and
   the paths of the Nones. */

typedef struct facts {
    identity identity;
    int64_t position_size, is_endless, symbols, leaves;
    epoch_counter epochs;
} facts;

typedef struct leaf_type {
    int64_t dtype;
    gy_shape shape, bounds;
} leaf_type;

typedef VEC(gy_tensor) description;

static void describe(const stage *s, arena *a, description *out) {
    const layout *l = &s->layout;
    facts *f = ARENA_NEW(a, facts, 1);
    leaf_type *types = ARENA_NEW(a, leaf_type, l->leaves.count);
    if (!f || !types) return;
    *f = (facts){s->identity, s->position_size, s->endless, l->symbols, l->leaves.count, s->epochs};
    VEC_PUSH(a, *out, bytes_as_tensor(f, sizeof *f));
    VEC_PUSH(a, *out, bytes_as_tensor(types, (size_t)l->leaves.count * sizeof *types));
    FOR_EACH (const gy_spec, leaf, l->leaves) {
        *types++ = (leaf_type){leaf->dtype, leaf->shape, leaf->bounds};
        VEC_PUSH(a, *out, text_as_tensor(leaf->path));
    }
    FOR_EACH (const char *, path, l->nones) VEC_PUSH(a, *out, text_as_tensor(*path));
}

static void adopt_description(shared_stage *s, const parcel *p, error *e) {
    const facts *f = parcel_tensor(p, 0).data;
    const leaf_type *types = parcel_tensor(p, 1).data;
    stage *base = &s->base;
    base->position_size = (int)f->position_size;
    base->endless = f->is_endless;
    base->epochs = f->epochs;
    base->length = GY_ANY;
    base->layout.symbols = f->symbols;
    stage_identify_input(base, &f->identity);
    stage_identify(base, s->how);
    int64_t open_rows = layout_new_symbol(&base->layout), rows = types->shape.dims[0];
    for (int64_t i = 0; i < parcel_count(p) - 2 && e->status == GY_OK; i++) {
        const char *path = parcel_tensor(p, 2 + i).data;
        if (i >= f->leaves) {
            layout_add_none(&base->layout, &base->arena, path);
            continue;
        }
        gy_spec leaf = {path, (gy_dtype)types[i].dtype, types[i].shape, types[i].bounds};
        if (s->how == DEAL_ROWS && leaf.shape.rank == 0)
            error_set(e, GY_INVALID, "\"%s\" has no rows to cut: the dataset must give batches",
                      path);
        if (s->how == DEAL_ROWS)
            leaf.shape.dims[0] = rows > 0 && rows % s->readers == 0 ? rows / s->readers : open_rows;
        layout_add(&base->layout, &base->arena, leaf);
    }
}

static gy_dataset *failed(gy_context *context, gy_status status, error *e) {
    error_set(e, status, "%s", gy_context_message(context));
    return NULL;
}

static gy_dataset *read_apart(gy_context *context, const shared_stage *like, error *e) {
    gy_dataset whole = {context, like->hub->source, .finished = true}, *own;
    gy_status status = gy_dataset_copy(&whole, &own);
    if (status != GY_OK) return failed(context, status, e);
    (void)gy_dataset_shard(own, like->readers, like->place); /* a failure sticks to it */
    return own;
}

static gy_dataset *join_sharing(replica *r, shared_stage like, error *e) {
    bool is_remote = like.readers > r->team->seats;
    like.hub = (hub *)replica_pointer(r, 0);
    if (like.how == DEAL_APART) return read_apart(r->context, &like, e);
    gy_dataset *d;
    gy_status status;
    shared_stage *s =
        source_start(r->context, is_remote ? &remote_kind : &local_kind, NULL, NULL, &d, &status);
    if (!s) return failed(r->context, status, e);
    like.base = s->base;
    *s = like;
    if (s->hub) atomic_fetch_add(&s->hub->references, 1);
    adopt_description(s, replica_parcel(r, r->about.index - s->place), &d->error);
    status = source_finish(&d);
    return status == GY_OK ? d : failed(r->context, status, e);
}

gy_dataset *share_dataset(replica *r, const gy_dataset *dataset, int64_t readers, dealing how,
                          error *e) {
    arena a = {&r->context->allocator, e};
    description about = {0};
    hub *h = NULL;
    if (dataset && e->status == GY_OK) {
        describe(dataset->stage, &a, &about);
        h = hub_new(dataset->stage, how == DEAL_IN_TURN ? readers : 1, e);
    }
    gy_dataset *shared = NULL;
    if (replica_gather(r, (offer){TOPIC_INPUT, .pointer = h}, about.at, about.count, e)) {
        shared = join_sharing(
            r, (shared_stage){.how = how, .readers = readers, .place = r->about.index % readers},
            e);
        /* The hub must last until all hold it. */
        replica_meet(r, (offer){TOPIC_INPUT}, e);
    }
    hub_release(h);
    arena_free(&a);
    if (e->status == GY_OK) return shared;
    gy_dataset_free(shared);
    return NULL;
}
