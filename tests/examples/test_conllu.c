/* The CoNLL-U reader of the tagger example. */
#include <locale.h>

#include "../../examples/conllu.h"
#include "base/error.h"
#include "support/folder.h"
#include "support/tensors.h"

#define WORD(id, form, tag) id "\t" form "\t_\t" tag "\t_\t_\t_\t_\t_\t_"

/* The file's words as "| form/TAG form/TAG | ...", or else the error. */
static const char *read_words(const char *path) {
    static conllu_reader reader;
    assert_non_null(setlocale(LC_CTYPE, "C.UTF-8"));
    error words = {0};
    conllu_open(&reader, path);
    for (conllu_word w; conllu_next(&reader, &w);)
        error_append(&words, "%s%ls/%s ", w.starts_sentence ? "| " : "", w.form,
                     conllu_tags[w.tag]);
    conllu_close(&reader);
    return lasting_string(reader.error[0] ? reader.error : words.message);
}

static const char *words_of(const char *text) {
    const char *path = path_in(temporary_folder(), "sample");
    write_file(path, text, strlen(text));
    return read_words(path);
}

TEST(only_the_words_of_the_text_are_read) {
    assert_string_equal(
        words_of("# text = Can't # New York\n" WORD("1-2", "Can't", "_") "\n" WORD(
            "1", "Ca",
            "AUX") "\n" WORD("2", "n't",
                             "PART") "\n" WORD("2.1", "go",
                                               "VERB") "\n" WORD("3", "#",
                                                                 "SYM") "\n" WORD("4", "New York",
                                                                                  "PROPN") "\n\n"),
        "| Ca/AUX n't/PART #/SYM New York/PROPN ");
}

TEST(files_as_editors_save_them_read_alike) {
    static const char *const forms[] = {
        WORD("1", "Café", "NOUN") "\n\n" WORD("1", "!", "X") "\n\n",
        "\xef\xbb\xbf" WORD("1", "Café", "NOUN") "\r\n\r\n" WORD("1", "!", "X") "\r\n",
        "\n" WORD("1", "Café", "NOUN") "\t\n \t\n\n" WORD("1", "!", "X"),
    };
    for (int i = 0; i < LENGTH(forms); i++)
        assert_string_equal(words_of(forms[i]), "| Café/NOUN | !/X ");

    const char *path = path_in(temporary_folder(), "sample.gz");
    gzFile file = gzopen(path, "wb");
    assert_true(gzputs(file, forms[0]) > 0 && gzclose(file) == Z_OK);
    assert_string_equal(read_words(path), "| Café/NOUN | !/X ");
    contents whole = read_file(path);
    write_file(path, whole.bytes, whole.size - 4);
    assert_mentions(read_words(path), path, "cut short");
}

TEST(faults_are_named_with_their_line) {
    assert_mentions(words_of("#\n1 dog _ NOUN _ _ _ _ _ _\n"), "sample:2:", "tabs");
    assert_mentions(words_of(WORD("1", "dog", "NOUN") "\tmore\n"), "sample:1:", "10 columns");
    assert_mentions(words_of(WORD("1", "dog", "NN")), "sample:1:", "universal tags");
    assert_mentions(words_of(WORD("1", "", "X")), "sample:1:", "empty");
    assert_mentions(words_of(WORD("1", "a", "X") "\n" WORD("1", "b", "X")),
                    "sample:2:", "blank line");
    assert_mentions(words_of(WORD("1", "Caf\xe9", "NOUN")), "sample:1:", "UTF-8");
    assert_mentions(words_of("# a\r" WORD("1", "a", "X") "\r"), "sample:1:", "CR alone");
    assert_mentions(words_of(memset(lasting_memory(70001), '#', 70000)), "sample:1:", "longer");
    assert_mentions(read_words(path_in(temporary_folder(), "absent")), "absent: No such file");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_words_of_the_text_are_read),
        cmocka_unit_test(files_as_editors_save_them_read_alike),
        cmocka_unit_test(faults_are_named_with_their_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
