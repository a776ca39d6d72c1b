/* A program as text. Muted statements, and inputs, show only if something uses them. */
#include <inttypes.h>
#include <stdio.h>

#include "random/operations.h"

typedef struct printer {
    const program *p;
    bool used[MAX_VALUES];
} printer;

static void mark(printer *pr, values list) {
    for (int i = 0; i < list.count; i++) pr->used[list.at[i]] = true;
}

static void mark_block(printer *pr, const block *b) {
    mark(pr, b->results);
    for (const statement *s = b->first; s; s = s->next) {
        if (s->presence != MUTED) mark(pr, s->presence == BYPASSED ? VALUES(s->in.at[0]) : s->in);
        for (int i = 0; s->presence == PRESENT && i < MAX_BLOCKS && s->blocks[i]; i++)
            mark_block(pr, s->blocks[i]);
    }
}

static void print_form(form f) {
    static const char *const kinds[] = {"", "index", "bool", "array", "growing_array"};
    printf(":%s[", kinds[f.kind]);
    for (int i = 0; i < f.rank; i++)
        printf("%s%s%d", i ? "," : "", f.dims[i] < 0 ? "s" : "",
               f.dims[i] < 0 ? ~f.dims[i] : f.dims[i]);
    printf("]");
}

static void print_values(const printer *pr, values list, bool with_forms) {
    for (int i = 0; i < list.count; i++) {
        printf("%sv%d", i ? " " : "", list.at[i]);
        if (with_forms) print_form(pr->p->values[list.at[i]].form);
    }
}

static void print_block(const printer *pr, const block *b, int indent);

static void print_statement(const printer *pr, const statement *s, int indent) {
    bool shown = s->presence == PRESENT;
    for (int i = 0; i < s->out.count; i++) shown = shown || pr->used[s->out.at[i]];
    if (!shown) return;
    printf("%*s", indent, "");
    print_values(pr, s->out, true);
    if (s->out.count) printf(" = ");
    if (s->presence == MUTED) puts("constant");
    if (s->presence == BYPASSED) printf("v%d\n", s->in.at[0]);
    if (s->presence != PRESENT) return;
    printf("%s(", s->op->name);
    print_values(pr, s->in, false);
    printf(")%s%s", s->reverse ? " reverse" : "", s->limited ? " limited" : "");
    if (s->axis) printf(" axis=%d", s->axis);
    if (s->n) printf(" n=%d", s->n);
    if (s->x != 0) printf(" x=%.4g", s->x);
    if (s->memory) printf(" memory=%d", s->memory);
    printf("\n");
    for (int i = 0; i < MAX_BLOCKS && s->blocks[i]; i++) print_block(pr, s->blocks[i], indent + 2);
}

static void print_block(const printer *pr, const block *b, int indent) {
    printf("%*sblock(", indent, "");
    print_values(pr, b->parameters, true);
    printf(")\n");
    for (const statement *s = b->first; s; s = s->next) print_statement(pr, s, indent + 2);
    printf("%*sgive ", indent + 2, "");
    print_values(pr, b->results, false);
    printf("\n");
}

void print_program(const program *p) {
    printer pr = {p};
    mark_block(&pr, &p->top);
    printf("seed %" PRIu64 ", in %s%s\n", p->seed, gy_dtype_name(p->dtype),
           p->has_gradient ? ", with its gradient" : "");
    for (int i = 0; i < p->source_count; i++) {
        const source *s = &p->sources[i];
        if (!s->is_variable && !pr.used[s->value]) continue;
        printf("%s %d, %s", s->is_variable ? "variable" : "input", i, s->name);
        print_form(p->values[s->value].form);
        puts(s->is_loose ? " loose" : "");
    }
    print_block(&pr, &p->top, 0);
}
