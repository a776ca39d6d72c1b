#include "replicas/sum.h"

#include <string.h>

#include "base/map.h"
#include "data/tensor.h"

/* In elements. A block of sums stays in L1 while its terms are added. A bucket is what crosses the
   link at once: long enough to hide the latency, yet a bound on the memory for receiving. */
enum { BLOCK = 2048, BUCKET = 1 << 23 };

typedef struct summation {
    const gy_tensor *tensors;
    int count;
    gy_dtype dtype;
    int64_t length; /* of all the tensors together */
    char *sums;
} summation;

#define ADD_TERMS(type, term)                                                                      \
    do {                                                                                           \
        type *restrict sums = to;                                                                  \
        const type *restrict x = from;                                                             \
        for (int64_t i = 0; i < n; i++) sums[i] += (term);                                         \
    } while (0)

static void add_scaled(gy_dtype dtype, void *to, const void *from, double scale, int64_t n) {
    if (dtype == GY_F32)
        ADD_TERMS(float, (float)scale *x[i]);
    else if (dtype == GY_F64)
        ADD_TERMS(double, scale *x[i]);
    else
        ADD_TERMS(uint64_t, x[i]);
}

/* Sums this replica's part of the elements over its host, into the memory of the host's first. */
static void sum_on_host(const replica *r, const summation *own, bool weighted) {
    int seats = r->team->seats;
    int64_t size = gy_dtype_size(own->dtype), first_index = r->about.index - r->seat;
    int64_t at = own->length * r->seat / seats, end = own->length * (r->seat + 1) / seats;
    char *sums = ((const summation *)replica_pointer(r, 0))->sums;
    for (int64_t i = 0, start = 0; at < end; start += gy_shape_count(own->tensors[i++].shape)) {
        int64_t stop = size_min(end, start + gy_shape_count(own->tensors[i].shape));
        for (int64_t n; (n = size_min(BLOCK, stop - at)) > 0; at += n) {
            memset(sums + at * size, 0, (size_t)(n * size));
            for (int seat = 0; seat < seats; seat++) {
                const summation *other = replica_pointer(r, seat);
                double share = replica_share(r, first_index + seat);
                if (share > 0)
                    add_scaled(own->dtype, sums + at * size,
                               (const char *)other->tensors[i].data + (at - start) * size,
                               weighted ? share : 1, n);
            }
        }
    }
}

/* Each host sums one block of every bucket, and hands it round. The last bucket is rounded up to
   equal blocks, and what is received goes behind that. */
static void sum_over_hosts(team *t, const summation *s) {
    int64_t hosts = t->link.hosts, size = gy_dtype_size(s->dtype);
    char *received = s->sums + (s->length + hosts) * size;
    memset(s->sums + s->length * size, 0, (size_t)(hosts * size));
    for (int64_t at = 0, n; at < s->length && t->link_status == GY_OK; at += n * hosts) {
        n = size_pieces(size_min(BUCKET, s->length - at), hosts);
        char *bucket = s->sums + at * size, *own = bucket + t->link.host * n * size;
        t->link_status = t->link.all_to_all(t->link.user, bucket, received, n * size);
        memcpy(own, received, (size_t)(n * size));
        for (int64_t host = 1; host < hosts; host++)
            add_scaled(s->dtype, own, received + host * n * size, 1, n);
        team_all_gather(t, bucket, n * size);
    }
}

bool replica_sum(replica *r, offer o, const gy_tensor *tensors, int count, bool weighted,
                 scratch *into, error *e) {
    summation s = {tensors, count, tensors[0].dtype};
    o.tag = hash_bytes(o.tag, (int64_t[]){s.dtype, weighted}, 2 * sizeof(int64_t));
    for (int i = 0; i < count; i++) {
        const gy_shape *shape = &tensors[i].shape;
        o.tag = hash_bytes(o.tag, shape, (size_t)(1 + shape->rank) * sizeof(int64_t));
        s.length += gy_shape_count(*shape);
    }
    int64_t hosts = r->about.hosts, size = gy_dtype_size(s.dtype);
    bool links = hosts > 1 && r->seat == 0;
    int64_t room = s.length + (links ? size_min(s.length, BUCKET) + 2 * hosts : 0);
    scratch_reserve(into, &r->context->allocator, room * size, e);
    s.sums = into->data;
    o.pointer = &s;
    if (!replica_meet(r, o, e)) return false;

    const char *sums = ((const summation *)replica_pointer(r, 0))->sums;
    sum_on_host(r, &s, weighted);
    barrier_wait(&r->team->barrier);
    if (links) sum_over_hosts(r->team, &s);
    if (hosts > 1 && !replica_sync(r, e)) return false;
    if (r->seat > 0) memcpy(s.sums, sums, (size_t)(s.length * size));
    barrier_wait(&r->team->barrier);
    return true;
}
