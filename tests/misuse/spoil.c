#include "misuse/spoil.h"

#include <stdio.h>

#include "misuse/world.h"

#define HUGE_SIZE (INT64_C(1) << 40)

typedef struct walk {
    int left; /* faults to pass before the chosen one */
    bool (*is_wanted)(const char *name);
    const argument *argument;
    const char *path;
    const type *previous; /* of the argument or member before the one at hand */
    fault fault;
} walk;

static bool picks(walk *w, const char *how, gravity g) {
    if (w->fault.argument || w->left-- > 0) return false;
    (void)snprintf(w->fault.name, sizeof w->fault.name, "%s: %s", w->path, how);
    w->fault.gravity = g;
    w->fault.argument = w->argument;
    return w->fault.is_committed = w->is_wanted(w->fault.name);
}

/* Evaluates `value` only if this is the chosen fault. */
#define OFFER(how, gravity, value) (void)(picks(w, how, gravity) && (*x = (value), true))

static bool ends_with(const char *text, const char *end) {
    return strlen(text) >= strlen(end) && strcmp(text + strlen(text) - strlen(end), end) == 0;
}

/* Of the array or buffer before it. */
static bool is_length(const char *path, const type *previous) {
    return previous && previous->sort == POINTER &&
           (ends_with(path, "count") || strcmp(path, "size") == 0);
}

/* A size that merely exceeds the caller's own memory cannot be noticed. */
static void spoil_integer(walk *w, int64_t *x, bool measures_memory) {
    OFFER("-9", WRONG, -9);
    OFFER("lowest", WRONG, INT64_MIN);
    OFFER("a stray token", WRONG, -(INT64_C(1) << 61) - 5);
    OFFER("-1", DOUBTFUL, -1);
    OFFER("0", DOUBTFUL, 0);
    OFFER("highest", measures_memory ? WRONG : DOUBTFUL, INT64_MAX);
    if (measures_memory) return;
    OFFER("2^31", DOUBTFUL, INT64_C(1) << 31);
    OFFER("2^40", DOUBTFUL, HUGE_SIZE);
}

static void spoil_shape(walk *w, gy_shape *x, bool measures_memory) {
    const int64_t n = INT64_C(1) << 31;
    OFFER("rank -1", WRONG, (gy_shape){-1});
    OFFER("rank 9", WRONG, (gy_shape){GY_MAX_RANK + 1});
    OFFER("rank 2^32", WRONG, (gy_shape){2 * n});
    OFFER("too many elements", measures_memory ? WRONG : DOUBTFUL, GY_SHAPE(n, n, n));
    OFFER("vast and empty", DOUBTFUL, GY_SHAPE(0, HUGE_SIZE, HUGE_SIZE));
    OFFER("scalar", DOUBTFUL, GY_SCALAR);
    if (x->rank) spoil_integer(w, x->dims, measures_memory);
}

static const char *long_text(void) {
    static char text[5000];
    return memset(text, 'a', sizeof text - 1);
}

static gy_value discarded(void) {
    gy_value x = matrix();
    gy_discard(x);
    return x;
}

/* From a trace of the first context, which goes when the world ends unless it is `freed`. */
static gy_value from_another_trace(bool failed, bool freed) {
    gy_trace **other = place_for(A_TRACE);
    gy_trace_new(the(A_CONTEXT), NULL, other);
    gy_value x = failed ? gy_fail(*other, "on purpose") : gy_zeros(*other, GY_F32, GY_SHAPE(2, 2));
    if (freed) gy_trace_free(*other), *other = NULL;
    return x;
}

static gy_value of_open_size(void) {
    int64_t n = gy_dim_from(gy_add(ones(GY_I64, GY_SCALAR), gy_int(the(A_TRACE), 1)), GY_ANY);
    return gy_broadcast(ones(GY_F32, GY_SCALAR), GY_SHAPE(n, n));
}

static void spoil_value(walk *w, gy_value *x) {
    gravity of_other_kind = gy_kind_of(*x) == GY_KIND_NONE ? DOUBTFUL : WRONG;
    gy_kind own = gy_kind_of(*x);
    if (own != GY_KIND_NONE) OFFER("None", WRONG, GY_NONE);
    OFFER("poison", WRONG, from_another_trace(true, false));
    OFFER("poison without a trace", WRONG, gy_neg(GY_NONE));
    OFFER("discarded", WRONG, discarded());
    OFFER("of a freed trace", WRONG, from_another_trace(false, true));
    OFFER("made up", WRONG, ((gy_value){the(A_CONTEXT), UINT32_MAX - 1, 7}));
    OFFER("of another trace", FOREIGN, from_another_trace(false, false));
    OFFER("of another context", FOREIGN, gy_zeros(foreign(A_TRACE), GY_F32, GY_SHAPE(2, 2)));

    if (own != GY_KIND_TUPLE) OFFER("kind tuple", of_other_kind, gy_tuple(the(A_TRACE), NULL, 0));
    if (own != GY_KIND_DICT)
        OFFER("kind dict", of_other_kind, GY_DICT(the(A_TRACE), {"", GY_NONE}));
    if (own != GY_KIND_ARRAY) OFFER("kind array", of_other_kind, an_array());
    if (own != GY_KIND_VARIABLE)
        OFFER("kind variable", of_other_kind, gy_ref(the(A_TRACE), the(A_VAR)));
    OFFER("slices", DOUBTFUL, some_slices());
    OFFER("a literal", DOUBTFUL, gy_int(the(A_TRACE), INT64_MIN));
    OFFER("bools", DOUBTFUL, ones(GY_BOOL, GY_SHAPE(2, 2)));
    OFFER("bytes", DOUBTFUL, ones(GY_U8, GY_SHAPE(2)));
    OFFER("rank 8", DOUBTFUL, ones(GY_F32, GY_SHAPE(2, 1, 1, 1, 1, 1, 2, 2)));
    OFFER("of open size", DOUBTFUL, of_open_size());
    OFFER("no rows", DOUBTFUL, ones(GY_F32, GY_SHAPE(0, 2)));
    OFFER("no rows of 2^40", DOUBTFUL, ones(GY_F32, GY_SHAPE(0, HUGE_SIZE)));
    OFFER("2^40 empty rows", DOUBTFUL, ones(GY_F32, GY_SHAPE(HUGE_SIZE, 0)));
}

FN(give_none) { return GY_NONE; }
FN(give_array) { return gy_array(t, GY_F32, 1, NULL); }
FN(give_poison) { return gy_neg(GY_NONE); }
FN(give_foreign) { return gy_scalar(foreign(A_TRACE), 1); }
FN(keep_scope_open) { return gy_scope_enter(t, "open"), in; }
FN(end_the_step) { return gy_trace_commit(t), gy_trace_rollback(t), in; }
FN(discard_argument) { return gy_discard(in), in; }

/* A callback need not be called, so none of these has to fail. */
static void spoil_traced_fn(walk *w, gy_fn *x) {
    if (*x) OFFER("NULL", WRONG, NULL);
    OFFER("gives None", DOUBTFUL, give_none);
    OFFER("gives an array", DOUBTFUL, give_array);
    OFFER("gives poison", DOUBTFUL, give_poison);
    OFFER("gives a foreign value", DOUBTFUL, give_foreign);
    OFFER("keeps a scope open", DOUBTFUL, keep_scope_open);
    OFFER("ends the step", DOUBTFUL, end_the_step);
    OFFER("discards its argument", DOUBTFUL, discard_argument);
}

static void *refused_context(void) {
    gy_context **out = place_for(A_CONTEXT);
    gy_context_new(GY_OPTIONS(gy_context_options, .threads = -1, .allocator = &now.allocator), out);
    return *out;
}

static void spoil_object(walk *w, void **x, kind k) {
    if (*x) OFFER("NULL", WRONG, NULL);
    OFFER("of another context", FOREIGN, foreign(k));
    if (k == A_CONTEXT) OFFER("refused", WRONG, refused_context());
    if (k == A_TRACE) OFFER("failed", WRONG, (gy_fail(*x, "on purpose"), *x));
    if (k == A_DATASET) OFFER("failed", WRONG, (gy_dataset_take(*x, -1), *x));
}

/* Zeroed, for what a fault points to. It lasts through the call. */
static void *room(int depth) {
    static max_align_t blocks[8][32];
    return memset(blocks[depth], 0, sizeof blocks[depth]);
}

static void spoil_any(walk *w, const type *t, void *place, const type *owner, int depth);

static bool has_own_size(const type *t) {
    return t->sort == STRUCT && t->members->type->sort == OWN_SIZE;
}

static void *from_the_future(const void *options, size_t size, int depth) {
    size_t *longer = memcpy(room(depth), options, size);
    longer[size / sizeof *longer] = 1;
    *longer += sizeof *longer;
    return longer;
}

/* Options that were left out are tried too. */
static void spoil_pointer(walk *w, const type *target, void **x, int depth) {
    bool is_options = has_own_size(target);
    if (*x) OFFER("NULL", is_options || depth ? DOUBTFUL : WRONG, NULL);
    if (*x && is_options) OFFER("newer", WRONG, from_the_future(*x, target->size, depth));
    if (w->fault.argument || (depth == 0 && w->argument->is_output)) return;
    if (*x || !is_options) {
        if (*x) spoil_any(w, target, *x, NULL, depth + 1);
        return;
    }
    size_t *options = room(depth);
    *options = target->size;
    spoil_any(w, target, options, NULL, depth + 1);
    if (w->fault.argument) *x = options;
}

static void spoil_members(walk *w, const type *t, char *place, int depth) {
    const char *outer = w->path;
    for (const member *m = t->members; m->name && !w->fault.argument; m++) {
        char path[96];
        (void)snprintf(path, sizeof path, "%.64s.%.30s", outer, m->name);
        w->path = path;
        w->previous = m > t->members ? m[-1].type : NULL;
        spoil_any(w, m->type, place + m->offset, t, depth);
    }
    w->path = outer;
}

static void spoil_any(walk *w, const type *t, void *place, const type *owner, int depth) {
    bool in_tensor = owner && strcmp(owner->name, "gy_tensor") == 0;
    if (t->sort == FLAG) {
        bool *x = place;
        OFFER("flipped", DOUBTFUL, !*x);
    } else if (t->sort == NUMBER) {
        double *x = place;
        OFFER("NaN", WRONG, NAN);
        OFFER("-1", DOUBTFUL, -1);
        OFFER("infinite", DOUBTFUL, INFINITY);
    } else if (t->sort == ENUM) {
        int *x = place;
        OFFER("-1", WRONG, -1);
        OFFER("99", WRONG, 99);
    } else if (t->sort == OWN_SIZE) {
        size_t *x = place;
        OFFER("0", WRONG, 0);
        OFFER("within a field", WRONG, *x - 1);
        OFFER("highest", WRONG, SIZE_MAX);
        OFFER("older", DOUBTFUL, sizeof *x);
    } else if (t->sort == TEXT) {
        const char **x = place;
        if (*x) OFFER("NULL", WRONG, NULL);
        if (w->argument->is_output) return;
        OFFER("empty", DOUBTFUL, "");
        OFFER("odd", DOUBTFUL, "%n%s//\xff\n");
        OFFER("long", DOUBTFUL, long_text());
    } else if (t->sort == CALLBACK) {
        gy_release_fn *x = place;
        if (*x && !ends_with(w->path, "release")) OFFER("NULL", WRONG, NULL);
    } else if (t->sort == POINTER && in_tensor) {
        char **x = place;
        OFFER("NULL", WRONG, NULL);
        OFFER("misaligned", WRONG, *x + 1);
    } else if (t->sort == POINTER) {
        if (!ends_with(w->path, "user")) spoil_pointer(w, t->target, place, depth);
    } else if (t->sort == INTEGER) {
        spoil_integer(w, place, is_length(w->path, w->previous));
    } else if (t->sort == SHAPE) {
        spoil_shape(w, place, in_tensor);
    } else if (t->sort == VALUE) {
        spoil_value(w, place);
    } else if (t->sort == TRACED_FN) {
        spoil_traced_fn(w, place);
    } else if (t->sort == OBJECT) {
        spoil_object(w, place, (kind)t->kind);
    } else if (t->sort == STRUCT) {
        spoil_members(w, t, place, depth);
    }
}

fault spoil(const argument *arguments, int number, bool (*is_wanted)(const char *name)) {
    walk w = {number, is_wanted};
    for (const argument *a = arguments; a->name && !w.fault.argument; a++) {
        w.argument = a;
        w.path = a->name;
        w.previous = a > arguments ? a[-1].type : NULL;
        spoil_any(&w, a->type, a->place, NULL, 0);
    }
    return w.fault;
}
