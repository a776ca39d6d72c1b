/* The grammar is NumPy's: terms of letters with at most one ellipsis each, commas between them, and
   perhaps "->" and a term for the result. Spaces mean nothing. */
#include "trace/equation.h"

#include <string.h>

static const char letters[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

#define UNDER_ELLIPSIS (label_bit(GY_MAX_RANK) - 1)

label_set labels_in(const label_list *labels) {
    label_set set = 0;
    for (int i = 0; i < labels->count; i++) set |= label_bit(labels->at[i]);
    return set;
}

type_text label_name(int label) {
    if (label < GY_MAX_RANK) return (type_text){"..."};
    return (type_text){{letters[label - GY_MAX_RANK]}};
}

/* A term as it is written: its letters, and how many of those come before its ellipsis, or -1. */
typedef struct written_term {
    label_list named;
    int ellipsis;
} written_term;

static void append(ir_graph *g, label_list *labels, int label) {
    if (labels->count < GY_MAX_RANK)
        labels->at[labels->count++] = (uint8_t)label;
    else
        ir_fail(g, "a tensor has at most %d axes", GY_MAX_RANK);
}

static bool is_arrow(const char *text) { return strncmp(text, "->", 2) == 0; }

/* Reads up to a comma, an arrow or the end, and leaves `*text` there. */
static written_term read_term(ir_graph *g, const char *equation, const char **text) {
    written_term term = {.ellipsis = -1};
    for (; **text && **text != ',' && !is_arrow(*text) && !ir_failed(g); ++*text) {
        const char *letter = strchr(letters, **text);
        if (letter) {
            append(g, &term.named, GY_MAX_RANK + (int)(letter - letters));
        } else if (strncmp(*text, "...", 3) == 0) {
            if (term.ellipsis >= 0) ir_fail(g, "a term of \"%.80s\" has two ellipses", equation);
            term.ellipsis = term.named.count;
            *text += 2;
        } else if (**text != ' ') {
            ir_fail(g, "character %d of \"%.80s\" is no letter, comma, \"...\" or \"->\"",
                    (int)(*text - equation) + 1, equation);
        }
    }
    return term;
}

/* The term's labels, where its ellipsis stands for so many axes. */
static label_list expanded(ir_graph *g, const written_term *term, int hidden) {
    label_list labels = {0};
    for (int i = 0; i <= term->named.count; i++) {
        for (int k = hidden; i == term->ellipsis && k > 0; k--) append(g, &labels, GY_MAX_RANK - k);
        if (i < term->named.count) append(g, &labels, term->named.at[i]);
    }
    return labels;
}

static label_list explicit_result(ir_graph *g, const char *equation, const char *text,
                                  label_set known) {
    written_term term = read_term(g, equation, &text);
    if (*text) ir_fail(g, "\"%.80s\" has more than one result", equation);
    int hidden = __builtin_popcountll(known & UNDER_ELLIPSIS);
    if (hidden && term.ellipsis < 0)
        ir_fail(g,
                "the result of \"%.80s\" needs a \"...\" for the axes under those of the operands",
                equation);
    label_list result = expanded(g, &term, hidden);
    for (int i = 0; i < result.count; i++) {
        if (!(known & label_bit(result.at[i])))
            ir_fail(g, "the result of \"%.80s\" has the label '%s' twice, or no operand has it",
                    equation, label_name(result.at[i]).text);
        known &= ~label_bit(result.at[i]);
    }
    return result;
}

label_list equation_read(ir_graph *g, const char *equation, labelled *operands, int count) {
    int terms = 1;
    for (const char *at = equation; *at && !is_arrow(at); at++) terms += *at == ',';
    if (terms != count)
        ir_fail(g, "\"%.80s\" is for %d operand%s, not %d", equation, terms, terms > 1 ? "s" : "",
                count);
    const char *text = equation;
    label_set seen = 0, repeated = 0;
    for (int i = 0; i < count && !ir_failed(g); i++) {
        text += i > 0;
        written_term term = read_term(g, equation, &text);
        int hidden = operands[i].x->type.rank - term.named.count;
        if (hidden < 0 || (hidden && term.ellipsis < 0))
            ir_fail(g, "operand %d is %s, but \"%.80s\" gives it %d label%s", i,
                    type_name(&operands[i].x->type).text, equation, term.named.count,
                    term.named.count == 1 ? "" : "s");
        label_list labels = operands[i].labels = expanded(g, &term, hidden);
        for (int k = 0; k < labels.count; k++) {
            repeated |= seen & label_bit(labels.at[k]);
            seen |= label_bit(labels.at[k]);
        }
    }
    label_list result = {0};
    if (ir_failed(g)) return result;
    if (*text) return explicit_result(g, equation, text + 2, seen);
    for (int label = 0; label < LABEL_COUNT; label++)
        if (seen & (~repeated | UNDER_ELLIPSIS) & label_bit(label)) append(g, &result, label);
    return result;
}
