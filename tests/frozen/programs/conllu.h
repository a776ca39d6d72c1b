/* Reads the words and part-of-speech tags of a CoNLL-U file, plain or gzipped. It needs a locale
   whose LC_CTYPE is UTF-8. The format: universaldependencies.org/format.html */
#ifndef GYRE_EXAMPLES_CONLLU_H
#define GYRE_EXAMPLES_CONLLU_H

#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>
#include <zlib.h>

static const char *const conllu_tags[] = {"ADJ",   "ADP",   "ADV", "AUX",  "CCONJ", "DET",
                                          "INTJ",  "NOUN",  "NUM", "PART", "PRON",  "PROPN",
                                          "PUNCT", "SCONJ", "SYM", "VERB", "X"};

enum { CONLLU_TAGS = sizeof conllu_tags / sizeof conllu_tags[0] };
enum { CONLLU_COLUMNS = 10, CONLLU_LONGEST_LINE = 1 << 16 };

typedef struct conllu_word {
    bool starts_sentence;
    const wchar_t *form;
    int tag; /* a position in `conllu_tags` */
} conllu_word;

/* Large, so not for the stack. */
typedef struct conllu_reader {
    gzFile file;
    const char *path;
    long line_number, words; /* the words are those of the sentence so far */
    char line[CONLLU_LONGEST_LINE];
    wchar_t form[CONLLU_LONGEST_LINE];
    char error[1024]; /* empty unless reading failed */
} conllu_reader;

static bool conllu_fail(conllu_reader *r, const char *cause) {
    (void)snprintf(r->error, sizeof r->error, "%.700s:%ld: %s", r->path, r->line_number, cause);
    return false;
}

static void conllu_open(conllu_reader *r, const char *path) {
    r->file = gzopen(path, "rb");
    r->path = path;
    r->line_number = r->words = 0;
    r->error[0] = '\0';
    if (!r->file) (void)snprintf(r->error, sizeof r->error, "%.700s: %s", path, strerror(errno));
}

static void conllu_close(conllu_reader *r) {
    if (r->file) (void)gzclose(r->file);
}

/* Reads a line, without its end. False at the end of the file, or after an error. */
static bool conllu_line(conllu_reader *r) {
    size_t size = 0;
    int c, status;
    r->line_number++;
    while ((c = gzgetc(r->file)) > 0 && c != '\n' && size < sizeof r->line - 1)
        r->line[size++] = (char)c;
    if (size > 0 && r->line[size - 1] == '\r') size--;
    r->line[size] = '\0';

    (void)gzerror(r->file, &status);
    if (status != Z_OK)
        return conllu_fail(r, status == Z_ERRNO ? strerror(errno)
                                                : "the gzip data is damaged or cut short");
    if (c > 0 && c != '\n') return conllu_fail(r, "the line is longer than 65,535 bytes");
    if (c == 0 || mbstowcs(NULL, r->line, 0) == (size_t)-1)
        return conllu_fail(r, "this is not UTF-8, which CoNLL-U must be");
    if (strchr(r->line, '\r'))
        return conllu_fail(r, "lines must end in LF or CRLF, not in CR alone");
    return c == '\n' || size > 0;
}

static bool conllu_split(conllu_reader *r, char *line, char *columns[CONLLU_COLUMNS]) {
    int count = 0;
    for (; line && count < CONLLU_COLUMNS; count++) {
        columns[count] = line;
        line = strchr(line, '\t');
        if (line) *line++ = '\0';
    }
    return (count == CONLLU_COLUMNS && (!line || !line[strspn(line, " \t")])) ||
           conllu_fail(r, "a word needs 10 columns, with tabs between them");
}

/* False at the end of the file, or after an error. The word lasts until the next call. */
static bool conllu_next(conllu_reader *r, conllu_word *word) {
    while (!r->error[0] && conllu_line(r)) {
        char *line = r->line + (strncmp(r->line, "\xef\xbb\xbf", 3) == 0 ? 3 : 0); /* a BOM */
        bool is_blank = !line[strspn(line, " \t")];
        if (is_blank) r->words = 0;
        if (is_blank || line[0] == '#') continue;

        char *columns[CONLLU_COLUMNS], *rest;
        if (!conllu_split(r, line, columns)) return false;
        long id = strtol(columns[0], &rest, 10);
        /* "3-4" spans words that have lines of their own, and "8.1" is not in the text. */
        if (rest != columns[0] && (*rest == '-' || *rest == '.')) continue;
        if (*rest || id != r->words + 1)
            return conllu_fail(r, "words count from 1, and a blank line ends each sentence");
        if (!columns[1][0]) return conllu_fail(r, "the word in column 2 is empty");

        *word = (conllu_word){r->words++ == 0, r->form, 0};
        (void)mbstowcs(r->form, columns[1], CONLLU_LONGEST_LINE);
        while (word->tag < CONLLU_TAGS && strcmp(conllu_tags[word->tag], columns[3]) != 0)
            word->tag++;
        return word->tag < CONLLU_TAGS ||
               conllu_fail(r, "column 4 is none of the 17 universal tags, such as NOUN");
    }
    return false;
}

#endif
