/* Prints results. They may hold the user's data, so text is made safe for a terminal, and a CSV
   cell safe for a spreadsheet. Control characters are printed as visible signs. In CSV, a cell that
   a spreadsheet could take for a formula gets a ' in front, as does such a part after a semicolon,
   a tab or a line break. */
#include "write/results.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/unicode.h"

char *result_name(const cJSON *item) {
    char *name = printable(item->string);
    if (strchr(name, '/')) return name; /* of a weight */
    for (char *c = name; (c = strchr(c, '_'));) *c = ' ';
    return name;
}

char *result_text(const cJSON *item) {
    if (cJSON_IsString(item)) return printable(item->valuestring);
    if (cJSON_IsBool(item)) return format("%s", cJSON_IsTrue(item) ? "yes" : "no");
    if (cJSON_IsNumber(item)) {
        double value = item->valuedouble;
        return format("%.*g", value == floor(value) ? 15 : 5, value);
    }
    buffer list = {0};
    append(&list, "", 0);
    for (const cJSON *each = item->child; each; each = each->next)
        append_format(&list, "%s%s", list.count ? ", " : "", result_text(each));
    return list.at;
}

static void print_members(const cJSON *object, int indent) {
    int64_t width = 0;
    for (const cJSON *item = object->child; item; item = item->next)
        width = most(width, (int64_t)strlen(item->string));
    for (const cJSON *item = object->child; item; item = item->next) {
        if (cJSON_IsObject(item)) {
            printf("%*s%s\n", indent, "", result_name(item));
            print_members(item, indent + 2);
        } else if (!cJSON_IsNull(item)) {
            printf("%*s%-*s  %s\n", indent, "", (int)width, result_name(item), result_text(item));
        }
    }
}

void print_results(const cJSON *results, bool json) {
    if (json)
        puts(printable(cJSON_PrintUnformatted(results)));
    else
        print_members(results, 0);
}

static bool looks_like_formula(const char *text) {
    char *plain = folded(text), *start = plain + strspn(plain, " \t\n"), *end;
    (void)strtod(start, &end);
    bool is_plain_number = !*end && strspn(start, "+-.0123456789e") == strlen(start);
    bool might_run = *start && strchr("=+-@", *start) && !is_plain_number;
    release(plain);
    return might_run;
}

/* A spreadsheet that splits at another mark than the comma starts a new cell after each. */
static const char other_marks[] = ";\t\n";

static bool begins_formula(const char *rest) {
    char *cell = format("%.*s", (int)strcspn(rest, other_marks), rest);
    bool might_run = looks_like_formula(cell + strspn(cell, " \""));
    release(cell);
    return might_run;
}

void print_cell(const char *text, char ending) {
    char *safe = printable(text);
    bool is_guarded = looks_like_formula(safe);
    bool needs_quotes = is_guarded || safe[strcspn(safe, ",;\"\t\n")];
    if (needs_quotes) putchar('"');
    if (is_guarded) putchar('\'');
    for (const char *c = safe; *c; c++) {
        if (c > safe && strchr(other_marks, c[-1]) && begins_formula(c)) putchar('\'');
        if (*c == '"') putchar('"');
        putchar(*c);
    }
    if (needs_quotes) putchar('"');
    putchar(ending);
    release(safe);
}

void print_estimate(double value, double uncertainty) {
    double digits = 5 + log10(fmax(fabs(value) / fmax(uncertainty, 1e-10 * fabs(value)), 10));
    printf(",%.*g", (int)fmin(fmax(digits, log10(fabs(value) + 1) + 1), 17), value + 0.0);
}
