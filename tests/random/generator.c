/* The generator's bookkeeping, and the outline of a program. */
#include <stdio.h>

#include "random/operations.h"

enum { MAX_DEPTH = 3, MAX_TRIPS = 48, SMALL_ELEMENTS = 256, LARGE_ELEMENTS = 1 << 16 };

static void check_room(int count, int capacity) {
    if (count >= capacity) fail_at(__FILE__, __LINE__, "a program outgrew its tables");
}

void push(values *list, int x) {
    check_room(list->count, MAX_LIST);
    list->at[list->count++] = x;
}

/* ---- Choices */

int below(generator *g, int n) { return (int)(next_random(&g->random) % (uint64_t)n); }
int between(generator *g, int least, int most) { return least + below(g, most - least + 1); }
bool chance(generator *g, int percent) { return below(g, 100) < percent; }

/* Never a round number, which a value might equal but for rounding. */
double within(generator *g, double limit) { return limit * (between(g, -990, 990) + 0.37) / 997; }

/* ---- Forms */

bool same_form(form a, form b) {
    return a.kind == b.kind && a.rank == b.rank &&
           memcmp(a.dims, b.dims, (size_t)a.rank * sizeof(dim)) == 0;
}

form as_kind(form f, kind k) {
    f.kind = k;
    return f;
}

form with_dim(form f, int axis, dim d) {
    f.dims[axis] = d;
    return f;
}

form with_axis(form f, int axis, dim d) {
    check_room(f.rank, MAX_RANK);
    for (int i = f.rank++; i > axis; i--) f.dims[i] = f.dims[i - 1];
    return with_dim(f, axis, d);
}

form without_axis(form f, int axis) {
    for (f.rank--; axis < f.rank; axis++) f.dims[axis] = f.dims[axis + 1];
    return f;
}

dim new_symbol(generator *g, int at_least, int at_most) {
    check_room(g->p->symbol_count, MAX_SYMBOLS);
    g->p->symbols[g->p->symbol_count] = (range){at_least, at_most};
    return ~g->p->symbol_count++;
}

dim random_dim(generator *g) {
    static const dim fixed[] = {1, 1, 2, 2, 2, 3, 3, 3, 3, 4, 4, 4, 5, 6, 9, 17};
    static const dim large[] = {33, 64, 130, 600};
    if (g->p->is_large && chance(g, 30)) return large[below(g, LENGTH(large))];
    if (chance(g, 40)) return ~below(g, INPUT_SYMBOLS);
    return chance(g, 2) ? 0 : fixed[below(g, LENGTH(fixed))];
}

form random_form(generator *g) {
    static const int ranks[] = {0, 1, 1, 2, 2, 2, 2, 3, 3};
    form f = {REAL, ranks[below(g, LENGTH(ranks))]};
    for (int i = 0; i < f.rank; i++) f.dims[i] = random_dim(g);
    while (!is_affordable(g, f)) f = without_axis(f, 0);
    return f;
}

int random_axis(generator *g, form f) {
    int first = g->scope.view == ROW_VALUES;
    return f.rank > first ? between(g, first, f.rank - 1) : -1;
}

bool is_known(form f, int symbols) {
    for (int i = 0; i < f.rank; i++)
        if (~f.dims[i] >= symbols) return false;
    return true;
}

bool is_affordable(const generator *g, form f) {
    double count = 1;
    for (int i = 0; i < f.rank; i++) count *= fmax(1, most(g, f.dims[i]));
    return count <= (g->p->is_large ? LARGE_ELEMENTS : SMALL_ELEMENTS);
}

/* ---- Values and statements */

static bool is_bound(const program *p, dim d) {
    for (int x = 0; x < p->value_count; x++)
        for (int i = 0; i < p->values[x].form.rank; i++)
            if (p->values[x].form.dims[i] == d) return true;
    return false;
}

int new_value(generator *g, form f, double size) {
    program *p = g->p;
    check_room(p->value_count, MAX_VALUES);
    value v = {f, size, .by_row = g->scope.view == ROW_VALUES && f.rank};
    for (int i = 0; i < f.rank; i++)
        if (f.dims[i] < 0 && !is_bound(p, f.dims[i])) v.binds |= 1U << i;
    p->values[p->value_count] = v;
    return g->visible[g->visible_count++] = p->value_count++;
}

static source *new_source(generator *g, form f, double size, char letter) {
    check_room(g->p->source_count, MAX_SOURCES);
    source *s = &g->p->sources[g->p->source_count++];
    s->value = new_value(g, f, size);
    g->p->values[s->value].used = true;
    (void)snprintf(s->name, sizeof s->name, "%c%d", letter, s->value);
    return s;
}

int new_input(generator *g, form f, double size) {
    source *s = new_source(g, f, size, 'v');
    s->is_loose = chance(g, 15);
    return s->value;
}

int new_variable(generator *g, form f, double size) {
    new_source(g, f, size, 'w')->is_variable = true;
    g->visible_count--;
    return g->p->source_count - 1;
}

void append(generator *g, statement s) {
    statement *copy = lasting_memory(sizeof s);
    *copy = s;
    block *b = g->scope.block;
    *(b->last ? &b->last->next : &b->first) = copy;
    b->last = copy;
    for (int i = 0; i < s.in.count; i++) g->p->values[s.in.at[i]].used = true;
}

int produce(generator *g, statement s, form f, double size) {
    s.out = VALUES(new_value(g, f, size));
    append(g, s);
    return s.out.at[0];
}

static bool is_in_view(const generator *g, const value *v) {
    if (g->scope.view == ROW_VALUES) return v->by_row && v->form.dims[0] == g->scope.rows;
    return g->scope.view == ALL_VALUES || !v->by_row;
}

/* Of that kind and, if `exact`, of that shape. */
static int find(generator *g, form f, bool exact) {
    int found[MAX_VALUES], count = 0;
    for (int i = g->visible_count - 1; i >= 0; i--) {
        const value *v = &g->p->values[g->visible[i]];
        if (is_in_view(g, v) && (exact ? same_form(v->form, f) : v->form.kind == f.kind))
            found[count++] = g->visible[i];
    }
    if (!count) return NO_VALUE;
    return found[below(g, count > 3 && chance(g, 65) ? 3 : count)];
}

int pick(generator *g, kind k) { return find(g, scalar_form(k), false); }

int pick_unused(generator *g) {
    for (int i = g->visible_count - 1; i >= g->scope.first_visible; i--) {
        const value *v = &g->p->values[g->visible[i]];
        if (!v->used && v->form.kind == REAL && is_in_view(g, v)) return g->visible[i];
    }
    return pick(g, REAL);
}

static int new_real(generator *g, form f) {
    if (chance(g, 6)) return emit_constant(g, f);
    if (is_known(f, INPUT_SYMBOLS) && chance(g, 35)) return new_input(g, f, 1);
    return fitted(g, pick(g, REAL), f);
}

int obtain(generator *g, form f) {
    if (g->scope.view == ROW_VALUES && (!f.rank || f.dims[0] != g->scope.rows))
        return obtain_shared(g, f);
    int x = chance(g, f.kind == REAL ? 80 : 50) ? find(g, f, true) : NO_VALUE;
    if (x != NO_VALUE) return x;
    switch (f.kind) {
    case REAL: return new_real(g, f);
    case INDEX: return new_index(g, f);
    case TRUTH: return new_truth(g, f);
    default: return new_array(g, f);
    }
}

int obtain_shared(generator *g, form f) {
    view before = g->scope.view;
    if (before == ROW_VALUES) g->scope.view = SHARED_VALUES;
    int x = obtain(g, f);
    g->scope.view = before;
    return x;
}

int obtain_result(generator *g, form f) {
    int x = obtain(g, f);
    if (f.kind >= ARRAY && chance(g, 80)) return emit_write(g, x);
    if (f.kind != REAL) return x;
    /* These hand on an older value, or a view of one: carries get swapped and shared. */
    int axis = random_axis(g, f);
    if (chance(g, 15)) return tamed(g, x);
    if (axis >= 0 && chance(g, 10)) return emit_reverse(g, tamed(g, x), axis);
    return tamed(g, emit_mix(g, x, fitted(g, pick_unused(g), f)));
}

/* ---- Blocks */

bool may_nest(const generator *g, int trips) {
    return g->scope.depth < MAX_DEPTH &&
           g->scope.trips * trips <= MAX_TRIPS / (g->p->is_large ? 4 : 1);
}

scope open_block(generator *g, int trips) {
    scope outer = g->scope;
    g->scope.block = lasting_memory(sizeof(block));
    g->scope.first_visible = g->visible_count;
    g->scope.first_symbol = g->p->symbol_count;
    g->scope.depth++;
    if (trips) g->scope.trips *= g->scope.loop_trips = trips;
    return outer;
}

int add_parameter(generator *g, form f, double size) {
    int x = new_value(g, f, size);
    push(&g->scope.block->parameters, x);
    return x;
}

block *close_block(generator *g, scope outer) {
    block *b = g->scope.block;
    for (int i = 0; i < b->results.count; i++) g->p->values[b->results.at[i]].used = true;
    g->visible_count = g->scope.first_visible;
    g->scope = outer;
    return b;
}

static const move *choose_move(generator *g) {
    const move *const lists[] = {math_moves,  shape_moves,    index_moves, array_moves,
                                 state_moves, gradient_moves, loop_moves,  branch_moves};
    const move *chosen = NULL;
    int total = 0;
    for (int i = 0; i < LENGTH(lists); i++)
        for (const move *m = lists[i]; m->make; m++)
            if (m->keeps_rows || g->scope.view != ROW_VALUES)
                if (below(g, total += m->weight) < m->weight) chosen = m;
    return chosen;
}

void add_moves(generator *g, int count) {
    for (; count > 0 && g->moves_left > 0; count--) {
        g->moves_left--;
        choose_move(g)->make(g);
    }
}

/* ---- A whole program */

/* The input symbols suggest a number of trips, a batch size and a width. */
static void add_symbols(generator *g) {
    range batch = g->p->is_large ? (range){4, 16} : (range){1, 5};
    const range ranges[INPUT_SYMBOLS] = {{chance(g, 60), g->p->is_large ? 6 : 4}, batch, {2, 4}};
    for (int i = 0; i < INPUT_SYMBOLS; i++)
        new_input(g, FORM(INDEX, new_symbol(g, ranges[i].least, ranges[i].most)), 5);
}

static void choose_outputs(generator *g) {
    values *outputs = &g->p->top.results;
    for (int i = g->visible_count - 1; i >= 0 && outputs->count < MAX_LIST; i--) {
        const value *v = &g->p->values[g->visible[i]];
        if (v->form.kind < ARRAY && (!v->used || chance(g, 4))) push(outputs, g->visible[i]);
    }
}

program *generate_program(uint64_t seed) {
    program *p = lasting_memory(sizeof *p);
    generator g = {p, seed, {&p->top, .trips = 1}};
    p->seed = seed;
    p->dtype = chance(&g, 25) ? GY_F32 : GY_F64;
    p->is_large = chance(&g, 5);
    p->has_gradient = chance(&g, 75);
    p->stops_gradient = chance(&g, 25);
    g.moves_left = p->is_large ? between(&g, 2, 8) : between(&g, 4, 32);
    add_symbols(&g);
    for (int i = between(&g, 1, 3); i > 0; i--) new_input(&g, random_form(&g), 1);
    if (p->is_large && chance(&g, 75)) add_recurrence(&g);
    while (g.moves_left > 0) add_moves(&g, 1);
    choose_outputs(&g);
    return p;
}
