
/* ---- One export's state takes another's weights */

static const gy_member *member_like(const gy_member *wanted, const gy_layout *layout) {
    for (const gy_member *m = layout->members; m < layout->members + layout->count; m++)
        if (strcmp(m->name, wanted->name) == 0 && m->dtype == wanted->dtype &&
            m->rank == wanted->rank &&
            (!m->rank || memcmp(m->dims, wanted->dims, m->rank * sizeof *m->dims) == 0))
            return m;
    return NULL;
}

static bool is_shared(const gy_member *m) {
    return m->role == GY_MEMBER_WEIGHT || m->role == GY_MEMBER_OPTIMIZER;
}

static bool take_shared(const gy_layout *own, void *state, const gy_layout *other,
                        const void *from) {
    if (!state || !other || !from) return false;
    const gy_member *end = own->members + own->count;
    for (const gy_member *m = own->members; m < end; m++)
        if (is_shared(m) && !member_like(m, other)) return false;
    for (const gy_member *m = own->members; m < end; m++)
        if (is_shared(m))
            memmove((char *)state + m->offset, (const char *)from + member_like(m, other)->offset,
                    m->size);
    return true;
}
