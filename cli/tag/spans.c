/* Holds the table of schemes. A scheme is told by how a file uses its tags, since BIO and IOB1 have
   the same ones.

   A tag may be written B-PER, B_PER or PER-B, or have no type. The scheme that fits the training
   file best is taken, with a warning for tags that violate it. These are the tags of a span of one
   word, and of a longer one:

       BIO (IOB2)          B        B I I
       IOB1 and IO         I        I I I, with B first only right after a span of the same type
       BIOES, BILOU, BMES  S or U   B I E, B I L or B M E
       IOE2                E        I I E
       IOE1                I        I I I, with E last only right before a span of the same type */
#include "tag/spans.h"

#include <string.h>

#include "base/message.h"
#include "base/unicode.h"

/* BILOU writes L and U for E and S, and BMES writes M for I. */
static span_place place_of(char letter) {
    switch (letter) {
    case 'B': return FIRST;
    case 'I':
    case 'M': return INSIDE;
    case 'E':
    case 'L': return LAST;
    case 'S':
    case 'U': return SINGLE;
    default: return OUTSIDE;
    }
}

static bool is_dash(char c) { return c == '-' || c == '_'; }

/* Takes "B-PER", "B_PER", "b-per", "PER-B" and "B". */
static span_tag parse(const char *tag, names *types) {
    size_t size = strlen(tag);
    if (size == 1 && place_of(*tag)) return (span_tag){place_of(*tag), names_add(types, "")};
    if (size < 3) return (span_tag){OUTSIDE, -1};
    span_place place = place_of((char)(*tag >= 'a' && *tag <= 'z' ? *tag - 'a' + 'A' : *tag));
    if (place && is_dash(tag[1])) return (span_tag){place, names_add(types, tag + 2)};
    place = place_of(tag[size - 1]);
    if (place && is_dash(tag[size - 2]))
        return (span_tag){place, names_add(types, format("%.*s", (int)size - 2, tag))};
    return (span_tag){OUTSIDE, -1};
}

span_tag *spans_parse(const names *tags, names *types) {
    span_tag *parsed = allocate(tags->count, sizeof *parsed);
    for (int64_t i = 0; i < tags->count; i++) parsed[i] = parse(tags->at[i], types);
    return parsed;
}

bool span_goes_on(span_tag before, span_tag tag) {
    return (before.place == FIRST || before.place == INSIDE) &&
           (tag.place == INSIDE || tag.place == LAST) && before.type == tag.type;
}

enum { ALONE = STARTS | ENDS, ANYWHERE = STARTS | FOLLOWS | LEADS | ENDS };

/* The links of O, B, I, E and S. Of two schemes that fit a file equally, the first is taken. */
static const span_scheme schemes[] = {
    {"BIO", {ALONE, STARTS | LEADS | ENDS, FOLLOWS | LEADS | ENDS}},
    {"BIOES", {ALONE, STARTS | LEADS, FOLLOWS | LEADS, FOLLOWS | ENDS, ALONE}},
    {"IOE2", {ALONE, 0, STARTS | FOLLOWS | LEADS, STARTS | FOLLOWS | ENDS}},
    /* These two have B or E only where two spans of one type meet. */
    {"IOB1", {ALONE, FOLLOWS | LEADS | ENDS, ANYWHERE}},
    {"IOE1", {ALONE, 0, ANYWHERE, STARTS | FOLLOWS | LEADS}},
};

const span_scheme *span_scheme_called(const char *name) {
    for (const span_scheme *s = schemes; s < schemes + COUNT(schemes); s++)
        if (strcmp(s->name, name) == 0) return s;
    return NULL;
}

bool span_leads(const span_scheme *s, span_tag before, span_tag tag) {
    return (s->links[before.place] & LEADS) && (s->links[tag.place] & FOLLOWS) &&
           before.type == tag.type;
}

static bool allows(const span_scheme *s, span_tag before, span_tag tag) {
    return ((s->links[before.place] & ENDS) && (s->links[tag.place] & STARTS)) ||
           span_leads(s, before, tag);
}

static incidents breaches(const span_scheme *s, const corpus *c, const span_tag *tags,
                          const bool *is_missing) {
    const span_tag edge = {OUTSIDE, -1};
    incidents found = {0};
    for (int64_t sentence = 0; sentence < c->ends.count; sentence++) {
        int32_t start = corpus_start(c, sentence), end = c->ends.at[sentence];
        for (int32_t i = start; i <= end; i++) {
            int32_t before = i > start ? c->tags.at[i - 1] : -1, tag = i < end ? c->tags.at[i] : -1;
            if ((before >= 0 && is_missing[before]) || (tag >= 0 && is_missing[tag])) continue;
            if (!allows(s, before < 0 ? edge : tags[before], tag < 0 ? edge : tags[tag]))
                incident(&found, c->lines.at[least(i, end - 1)]);
        }
    }
    return found;
}

/* A set of parts of speech may have a few tags that look like those of spans, such as "I" or "S".
   And sizes may be just S, M and L, so one tag must have the B or the I that every scheme has. */
static bool marks_spans(const names *texts, const span_tag *tags, const bool *is_missing) {
    int64_t marked = 0, others = 0;
    bool has_usual = false;
    for (int64_t i = 0; i < texts->count; i++) {
        if (is_missing[i]) continue;
        *(tags[i].place ? &marked : &others) += 1;
        has_usual |= tags[i].place == FIRST || (tags[i].place == INSIDE && *texts->at[i] != 'M');
    }
    return has_usual && (others <= 1 || marked > 2 * (others - 1));
}

static void warn_of_strays(const corpus *c, const span_tag *tags, const bool *is_missing) {
    int64_t *uses = allocate(c->tag_names.count, sizeof *uses);
    for (int64_t i = 0; i < c->tags.count; i++)
        uses[c->tags.at[i]] += !tags[c->tags.at[i]].place && !is_missing[c->tags.at[i]];
    int32_t usual = 0;
    for (int32_t tag = 0; tag < c->tag_names.count; tag++)
        if (uses[tag] > uses[usual]) usual = tag;
    incidents strays = {0};
    const char *first = NULL;
    for (int64_t i = 0; i < c->tags.count; i++) {
        if (!uses[c->tags.at[i]] || c->tags.at[i] == usual) continue;
        incident(&strays, c->lines.at[i]);
        if (!first) first = corpus_tag(c, i);
    }
    if (first)
        corpus_warn(c, strays,
                    format("the tag %s marks no span, so its word counts as outside them, like %s",
                           quoted(first), quoted(c->tag_names.at[usual])));
}

const span_scheme *span_scheme_of(const corpus *c, const bool *is_missing) {
    const span_tag *tags = spans_parse(&c->tag_names, &(names){0});
    if (!marks_spans(&c->tag_names, tags, is_missing)) return NULL;
    const span_scheme *best = NULL;
    incidents fewest = {0};
    for (const span_scheme *s = schemes; s < schemes + COUNT(schemes); s++) {
        incidents found = breaches(s, c, tags, is_missing);
        if (!best || found.count < fewest.count) best = s, fewest = found;
    }
    note("%s: the tags mark spans, in the scheme %s", c->path, best->name);
    corpus_warn(c, fewest,
                format("the order of the tags is not one that %s allows, and the model will not "
                       "predict it",
                       best->name));
    warn_of_strays(c, tags, is_missing);
    return best;
}
