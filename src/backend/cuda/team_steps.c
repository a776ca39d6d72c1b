/* Loops and ROWS steps, which may have a smaller team than the grid. Whatever a team does, all the
   grid meets after it, and stops if the team has. */
#include <inttypes.h>

#include "backend/cuda/protocol.h"
#include "backend/cuda/writer.h"

/* ---- What a step holds */

/* Steps are numbered in their order, so those within one follow it. */
static int last_within(const step *s) {
    int last = s->number;
    for (int i = 0; i < s->block_count; i++)
        for (const step *inner = s->blocks[i]; inner; inner = inner->next)
            if (!inner->next) last = last_within(inner);
    return last;
}

static bool holds(const plan *p, const step *s, step_kind first, step_kind last) {
    for (int i = last_within(s); i > s->number; i--)
        if (p->steps.at[i]->kind >= first && p->steps.at[i]->kind <= last) return true;
    return false;
}

typedef struct span_search {
    slot_span *spans;
    int number;
} span_search;

static void note_span(void *user, int r, operand_role role) {
    (void)role;
    const span_search *s = user;
    slot_span *span = &s->spans[r];
    *span =
        (slot_span){(int)size_min(span->first, s->number), (int)size_max(span->last, s->number)};
}

void find_spans(kernel_writer *k) {
    const plan *p = k->e.plan;
    span_search search = {k->spans = ARENA_NEW(k->e.arena, slot_span, p->slots.count)};
    if (!k->spans) return;
    for (int r = 0; r < p->slots.count; r++) k->spans[r].first = p->steps.count;
    for (; search.number < p->steps.count; search.number++) {
        const step *s = p->steps.at[search.number];
        each_own_operand(s, note_span, &search);
        if (s->kind == STEP_LOOP) note_span(&search, s->loop.again, ROLE_NUMBER);
    }
}

/* The slots that a loop writes and that are also named outside it. Lists stay with the leader. */
typedef struct survivors {
    const kernel_writer *k;
    slot_span loop;
    int count, at[MOST_TOLD + 1];
} survivors;

static void note_survivor(void *user, int r, operand_role role) {
    survivors *s = user;
    slot_span span = s->k->spans[r];
    if (!r || role != ROLE_RESULT || s->count > MOST_TOLD ||
        s->k->e.plan->about.at[r].holds == HOLDS_LIST ||
        (span.first >= s->loop.first && span.last <= s->loop.last))
        return;
    for (int i = 0; i < s->count; i++)
        if (s->at[i] == r) return;
    s->at[s->count++] = r;
}

/* ---- Teams */

static scope enter_team(kernel_writer *k, const step *s, const char *lists, int blocks,
                        int64_t rows) {
    scope outer = k->scope;
    k->scope = (scope){"part", lists, spell(k->e.arena, "goto left_%d", s->number), blocks, rows};
    return outer;
}

/* Ends the `if` that the team's blocks have entered. */
static void leave_team(kernel_writer *k, const step *s, scope outer) {
    source *out = &k->e.body;
    say(out, "stops = false;");
    say(out, "}");
    say(out, "left_%d:", s->number);
    say(out, "if (any(&grid, stops)) return;");
    k->scope = outer;
}

static void write_trips(kernel_writer *k, const step *s) {
    c_writer *e = &k->e;
    keep_weights(k, s);
    for (const step *inner = s->blocks[0]; inner; inner = inner->next)
        if (k->kept_at[inner->number]) write_keeping(k, inner);
    say(&e->body, "NEVER_UNROLLED");
    open_plan_loop(e, s);
    if (s->loop.first_step)
        stop_if(k, s, "!may_begin_step(l, &grid, &mail)", "STOP_PAUSED", "0");
    else
        stop_if(k, s, spell(e->arena, "is_cancelled(l, &%s)", k->scope.team), "STOP_CANCELLED",
                "0");
    write_block(e, s->blocks[0]);
    say(&e->body, "}");
}

/* The first blocks make the trips, with the grid's buffers, and then tell the rest what has
 * changed. */
static void write_small_loop(kernel_writer *k, const step *s, int blocks, const survivors *told) {
    c_writer *e = &k->e;
    source *out = &e->body;
    if (!k->barriers.before[s->number] && holds(e->plan, s, STEP_ALLOCATE, STEP_ALLOCATE))
        say(out, "barrier(&grid);"); /* the others may still be looking at a buffer that grows */
    say(out, "{");
    say(out, "int64_t *told = words_to_tell(&grid);");
    say(out, "bool stops = BLOCK < %d;", blocks);
    say(out, "if (stops) {");
    say(out, "team part = team_of(l, 1, %d);", blocks);
    say(out, "part.buffers = grid.buffers;");
    scope outer = enter_team(k, s, k->scope.lists, blocks, 0);
    write_trips(k, s);
    for (int i = 0; i < told->count; i++)
        say(out, "if (!part.rank) %s = %s;", word_for(k, told->at[i], "told", i),
            get_int(e, told->at[i]));
    leave_team(k, s, outer);
    for (int i = 0; i < told->count; i++)
        say(out, "%s = %s;", set(e, told->at[i]), word_for(k, told->at[i], "told", i));
    say(out, "}");
}

void write_team_loop(kernel_writer *k, const step *s) {
    bool may_shrink = k->scope.blocks == k->made.blocks && !k->scope.rows &&
                      !holds(k->e.plan, s, STEP_ROWS, STEP_COMMITTED);
    int blocks = may_shrink ? blocks_for(k, s, s->next, 0) : k->made.blocks;
    survivors told = {k, {s->number, last_within(s)}};
    if (blocks < k->made.blocks) {
        note_survivor(&told, s->loop.index, ROLE_RESULT);
        each_operand(s, note_survivor, &told);
    }
    if (blocks < k->made.blocks && told.count <= MOST_TOLD)
        write_small_loop(k, s, blocks, &told);
    else
        write_trips(k, s);
}

/* Parts that loop get the fewest blocks that do, since they meet in every trip. Others share out
 * all. */
void write_team_rows(kernel_writer *k, const step *s) {
    c_writer *e = &k->e;
    source *out = &e->body;
    const rows_work *w = &s->rows;
    int blocks = holds(e->plan, s, STEP_LOOP, STEP_LOOP) ? blocks_for(k, s, s->next, w->most) : 0;
    const char *count = get_int(e, w->count);
    say(out, "{");
    say(out, "const int64_t rows = part_size(%s, %" PRId64 ", %" PRId64 ", %d);", count, w->most,
        w->unit, k->made.blocks / (blocks ? blocks : 1));
    say(out, "const int64_t parts = pieces_of(%s, rows);", count);
    say(out, "const int blocks = %s;",
        blocks ? spell(e->arena, "%d", blocks) : "(int)size_max(BLOCKS / parts, 1)");
    say(out, "const int number = BLOCK / blocks, teams = BLOCKS / blocks;");
    say(out, "bool stops = number < teams && number < parts;");
    say(out, "if (stops) {");
    say(out, "team part = team_of(l, 1 + number, blocks);");
    scope outer = enter_team(k, s, "(list_pool *)part.state->lists", blocks, w->most);
    say(out, "char *const local = room_for(l, &part, %d, %" PRId64 ", false);",
        e->plan->buffers.count, e->plan->local_bytes);
    say(out, "if (!local) %s;", k->scope.leave);
    const char *part = set(e, w->part), *first = set(e, w->first);
    say(out, "for (%s = number; %s < parts; %s += teams) {", part, part, part);
    say(out, "%s = %s * rows;", first, part);
    say(out, "%s = size_min(rows, %s - %s);", set(e, w->size), count, first);
    write_block(e, s->blocks[0]);
    say(out, "}");
    leave_team(k, s, outer);
    say(out, "}");
}
