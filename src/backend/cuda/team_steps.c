/* Loops and ROWS steps, which may have a smaller team than the grid. Whatever a team does, the
   team around it meets afterwards, and stops if that one has. */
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

/* Gives the scope to go back to. */
static scope enter_team(kernel_writer *k, const step *s, scope inner) {
    scope outer = k->scope;
    k->scope = inner;
    k->scope.leave = spell(k->e.arena, "goto left_%d", s->number);
    return outer;
}

static void write_trips(kernel_writer *k, const step *s) {
    c_writer *e = &k->e;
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

/* The team's first block makes the trips, with its buffers, and then tells the rest what has
 * changed.
 */
static void write_lone_loop(kernel_writer *k, const step *s, bool has_helpers,
                            const survivors *told) {
    c_writer *e = &k->e;
    source *out = &e->body;
    const char *team = k->scope.team;
    if (!k->barriers.before[s->number] && holds(e->plan, s, STEP_ALLOCATE, STEP_ALLOCATE))
        say(out, "barrier(&%s);",
            team); /* the others may still be looking at a buffer that grows */
    say(out, "{");
    if (has_helpers) write_mailbox(k, s);
    say(out, "int64_t *told = words_to_tell(&%s);", team);
    say(out, "bool leaves = !%s.block;", team);
    say(out, "if (leaves) {");
    say(out, "team lone = team_of(l, 1 + BLOCKS + BLOCK, 0, 1);");
    say(out, "lone.buffers = %s.buffers;", team);
    scope outer =
        enter_team(k, s, (scope){"lone", k->scope.lists, NULL, 1, k->scope.rows, has_helpers});
    write_trips(k, s);
    for (int i = 0; i < told->count; i++)
        say(out, "if (!lone.rank) %s = %s;", word_for(k, told->at[i], "told", i),
            get_int(e, told->at[i]));
    say(out, "leaves = false;");
    say(out, "}");
    k->scope = outer;
    if (has_helpers) write_helping(k, s);
    say(out, "left_%d:", s->number);
    if (has_helpers) say(out, "if (!%s.block) dismiss_helpers(&box);", team);
    say(out, "if (any(&%s, leaves)) %s;", team, outer.leave);
    for (int i = 0; i < told->count; i++)
        say(out, "%s = %s;", set(e, told->at[i]), word_for(k, told->at[i], "told", i));
    say(out, "}");
}

void write_team_loop(kernel_writer *k, const step *s) {
    bool may_shrink = k->scope.blocks > 1 && !holds(k->e.plan, s, STEP_ROWS, STEP_COMMITTED);
    int crew = may_shrink ? crew_for(k, s) : 0;
    survivors told = {k, {s->number, last_within(s)}};
    if (crew) {
        note_survivor(&told, s->loop.index, ROLE_RESULT);
        each_operand(s, note_survivor, &told);
    }
    if (told.count > MOST_TOLD) crew = 0;
    keep_weights(k, s, crew ? crew : k->scope.blocks);
    write_keeping(k, s);
    if (crew)
        write_lone_loop(k, s, crew > 1, &told);
    else
        write_trips(k, s);
}

/* If the number of parts is known, and one block is too few for each, they share out all. */
static int blocks_of_a_part(const kernel_writer *k, const step *s, int64_t rows) {
    const rows_work *w = &s->rows;
    int needed = blocks_for(k, s->blocks[0], NULL, rows);
    if (!plan_knows(k->e.plan, w->count) || w->unit) return needed;
    int64_t parts = (k->e.plan->slots.at[w->count].i - 1) / w->most + 1;
    int spare = (int)(k->made.blocks / size_max(parts, 1));
    return (int)size_max(fewest_blocks_for(k, s), needed == 1 ? 1 : size_max(spare, 1));
}

void write_team_rows(kernel_writer *k, const step *s) {
    enum { LIKELY_ROWS = 4 };
    c_writer *e = &k->e;
    source *out = &e->body;
    const rows_work *w = &s->rows;
    int64_t rows = w->unit ? size_min(w->most, LIKELY_ROWS) : w->most;
    int blocks = blocks_of_a_part(k, s, rows), teams = k->made.blocks / blocks;
    const char *count = get_int(e, w->count);
    say(out, "{");
    say(out, "const int64_t rows = part_size(%s, %" PRId64 ", %" PRId64 ", %d);", count, w->most,
        w->unit, teams);
    say(out, "const int64_t parts = pieces_of(%s, rows);", count);
    say(out, "const int number = BLOCK / %d;", blocks);
    say(out, "bool stops = number < size_min(%d, parts);", teams);
    say(out, "if (stops) {");
    say(out, "team part = team_of(l, 1 + number, BLOCK %% %d, %d);", blocks, blocks);
    scope outer =
        enter_team(k, s, (scope){"part", "(list_pool *)part.state->lists", NULL, blocks, rows});
    say(out, "char *const local = room_for(l, &part, %d, %" PRId64 ", false);",
        e->plan->buffers.count + LOCAL_ARENA_BUFFER, e->plan->local_bytes);
    say(out, "if (!local) %s;", k->scope.leave);
    const char *part = set(e, w->part), *first = set(e, w->first);
    say(out, "for (%s = number; %s < parts; %s += %d) {", part, part, part, teams);
    say(out, "%s = %s * rows;", first, part);
    say(out, "%s = size_min(rows, %s - %s);", set(e, w->size), count, first);
    write_block(e, s->blocks[0]);
    say(out, "}");
    say(out, "stops = false;");
    say(out, "}");
    say(out, "left_%d:", s->number);
    say(out, "if (any(&grid, stops)) return;");
    k->scope = outer;
    say(out, "}");
}
