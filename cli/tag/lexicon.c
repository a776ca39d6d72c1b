/* In the facts, the lexicon is an array of words for each class, in the order of the classes. The
   lexicon keeps 300,000 words of up to 100 bytes, and any others count as unseen. */
#include "tag/lexicon.h"

#include <stdlib.h>
#include <string.h>

#include "base/unicode.h"
#include "model/folder.h"

/* These keep model.json under the limit on the size of a file. */
enum { MOST_ENTRIES = 300000, LONGEST_ENTRY = 100 };

static int by_spelling_and_class(const void *first, const void *second) {
    const sighting *a = first, *b = second;
    return a->spelling != b->spelling ? a->spelling - b->spelling : a->class - b->class;
}

static bool has_inner_hyphen(const char *word) {
    const char *hyphen = strchr(word + 1, '-');
    return *word != '-' && hyphen && hyphen[1] && !is_digit(hyphen[1]);
}

void lexicon_learn(model *m, const names *spellings, sighting *seen, int64_t count) {
    qsort(seen, (size_t)count, sizeof *seen, by_spelling_and_class);
    int64_t *uses = allocate(spellings->count, sizeof *uses), longest_run = 0;
    int32_t *classes = allocate(spellings->count, sizeof *classes);
    int64_t lone_hyphens = 0, inner_hyphens = 0;
    for (int64_t start = 0, end = 0; start < count; start = end) {
        sighting s = seen[start];
        const char *word = spellings->at[s.spelling];
        while (end < count && by_spelling_and_class(&seen[end], &s) == 0) end++;
        if (strlen(word) > LONGEST_ENTRY) continue;
        if (!uses[s.spelling] || end - start > longest_run) {
            longest_run = end - start;
            classes[s.spelling] = s.class;
        }
        uses[s.spelling] += end - start;
        if (strcmp(word, "-") == 0) lone_hyphens += end - start;
        if (has_inner_hyphen(word)) inner_hyphens += end - start;
    }

    cJSON_AddBoolToObject(m->facts, "splits_hyphens", lone_hyphens > inner_hyphens);
    cJSON *all = cJSON_AddArrayToObject(m->facts, "words");
    cJSON **lists = allocate(m->classes.count, sizeof(cJSON *));
    for (int64_t i = 0; i < m->classes.count; i++)
        cJSON_AddItemToArray(all, lists[i] = cJSON_CreateArray());
    names kept = names_commonest(spellings, uses, MOST_ENTRIES);
    for (int64_t i = 0; i < kept.count; i++)
        cJSON_AddItemToArray(lists[classes[names_find(spellings, kept.at[i])]],
                             cJSON_CreateString(kept.at[i]));
}

bool lexicon_open(const model *m, lexicon *l) {
    *l = (lexicon){.splits_hyphens = cJSON_IsTrue(json_get(m->facts, "splits_hyphens"))};
    const cJSON *all = json_get(m->facts, "words"), *list, *word;
    int32_t class = 0;
    int64_t most_words = 0;
    cJSON_ArrayForEach(list, all) {
        int64_t before = l->words.count;
        cJSON_ArrayForEach(word, list) {
            if (!cJSON_IsString(word) ||
                names_add(&l->words, word->valuestring) != l->classes.count)
                return false;
            PUSH(l->classes, class);
        }
        if (l->words.count - before > most_words) {
            most_words = l->words.count - before;
            l->usual_class = class;
        }
        class ++;
    }
    return class == m->classes.count;
}

cutting_habits lexicon_habits(const lexicon *l) {
    cutting_habits habits = {.splits_hyphens = l->splits_hyphens};
    for (int64_t i = 0; i < l->words.count; i++) {
        char *key = folded(l->words.at[i]);
        names_add(&habits.words, key);
        release(key);
    }
    return habits;
}
