"""The tagger: the forms of its files, its figures against hand-worked ones, and its predictions."""

import gzip
import json
import math
import random
import re
import signal
import subprocess
from html.parser import HTMLParser

import pytest
from exported import literal, printed_by
from running import as_csv, command, description, gyre, predictions, refusal, results, save
from workbooks import workbook

SMALL = ["--size", 16, "--threads", 1, "--rate", 0.03]
PEOPLE = ["Ada", "Bo Li", "Zoë van Dam", "Kai"]
PLACES = ["Oslo", "New York", "Lima"]
FILLERS = ["met", "saw", "in", ",", '"', "#", "#tag", "NA", "7", "-", "naïve", "_"]


def stories(count=60, seed=0):
    """Sentences as lists of (word, tag) in BIO. Spans often meet."""
    pick = random.Random(seed)
    kinds = [("PER", PEOPLE), ("LOC", PLACES), (None, FILLERS), (None, FILLERS)]
    sentences = [[] for _ in range(count)]
    for sentence in sentences:
        for kind, texts in pick.choices(kinds, k=pick.randint(2, 7)):
            for i, word in enumerate(pick.choice(texts).split()):
                sentence.append((word, f"{'I' if i else 'B'}-{kind}" if kind else "O"))
    return sentences


STORIES = stories()


def lines(row=lambda s, i, word, tag: f"{word}\t{tag}", sentences=STORIES, before="", after="\n"):
    """Sentences and words are counted from 1."""
    return "".join(
        before + "".join(row(s, i, *pair) + "\n" for i, pair in enumerate(sentence, 1)) + after
        for s, sentence in enumerate(sentences, 1)
    )


def spaced(text):
    """From "Ada/B-PER met/O | Oslo/B-LOC"."""
    return lines(sentences=[[w.rsplit("/", 1) for w in s.split()] for s in text.split("|")])


def rows(row, header, **dialect):
    cells = [row(s, i, *pair) for s, x in enumerate(STORIES, 1) for i, pair in enumerate(x, 1)]
    return as_csv([header, *cells], **dialect)


def objects(words="tokens", tags="tags"):
    return [
        {"id": i, words: [w for w, _ in s], tags: [t for _, t in s]} for i, s in enumerate(STORIES)
    ]


def conllu(s, i, word, tag):
    line = f"{i}\t{word}\t_\t{tag}\tx{len(word) % 2}\t_\t0\tdep\t_\t_"
    if i == 1:
        return "1-2\tjoined" + "\t_" * 8 + "\n" + line + "\n1.1\tgap\t_\tVERB" + "\t_" * 6
    return line


def train(path, out, *flags):
    return ["train", "tag", path, "--out", out, *SMALL, *flags]


def trained(folder, content, *flags):
    gyre(*train(save(folder / "data", content), folder / "m", *flags))
    return folder / "m"


@pytest.fixture(scope="module")
def names(tmp_path_factory):
    """A model that has learned the stories by heart."""
    return trained(tmp_path_factory.mktemp("names"), lines(), "--steps", 150)


def tagged(model, path, *flags):
    sentences = {}
    for row in predictions(model, path, "--threads", 1, *flags):
        word = row["word"].removeprefix("'") if row["word"][1:2] in set("-@=") else row["word"]
        sentences.setdefault(int(row["sentence"]), []).append((word, row["tag"]))
    assert [*sentences] == [*range(1, len(sentences) + 1)]
    return [*sentences.values()]


def words_of(sentences):
    return [[word for word, _ in sentence] for sentence in sentences]


# ---- Files

FORMS = {
    "spaces": [lines(lambda s, i, w, t: f"{w} {t}")],
    "typed": [
        lines(lambda s, i, w, t: w + ["\t", "\t\t", "  ", "\t"][i % 4] + t + " ", after=" \n\n")
    ],
    "windows": [lines().replace("\n", "\r\n").encode("utf-16")],
    "gzip": [gzip.compress(lines().rstrip().encode())],
    "conllu": [lines(conllu, before="# sent_id = 1\n# text = a\tb\n")],
    "conllu without breaks": [lines(conllu, after="")],
    "conllu plus": [
        "# global.columns = ID FORM NER MISC\n" + lines(lambda s, i, w, t: f"{i}\t{w}\t{t}\t_")
    ],
    "2003": ["-DOCSTART- -X- -X- O\n\n" + lines(lambda s, i, w, t: f"{w} NN I-NP {t}")],
    "comments that fit": [lines(lambda s, i, w, t: f"{w} _ _ {t}", before="# sent_id = 1\n")],
    "markup": [lines(before='<s id="1">\n', after="</s>\n")],
    "word numbers": [lines(lambda s, i, w, t: f"{i}\t{w}\t{t}", before="#\tsource\t[2001]\n")],
    "sentence numbers": [lines(lambda s, i, w, t: f"{s} {w} {t}", after="")],
    "inner column": [lines(lambda s, i, w, t: f"{i}\t{w}\t{t}\tO"), "--label", 3],
    "tags first": [lines(lambda s, i, w, t: f"{t}\t{w}"), "--text", 2, "--label", 1],
    "header": ["Exported today\nToken\tTag\tPOS\n" + lines(lambda s, i, w, t: f"{w}\t{t}\tNN")],
    "csv": [rows(lambda s, i, w, t: [s, w, t], ["sentence_id", "word", "tag"])],
    "csv with breaks": [
        "word;tag\n" + lines(lambda s, i, w, t: as_csv([[w, t]], delimiter=";")[:-1], after=";\n")
    ],
    "csv without header": [lines(lambda s, i, w, t: as_csv([[w, t]])[:-1])],
    "unusual header": ["mot\tclasse\n" + lines(), "--header", "yes"],
    "csv numbered once": [
        rows(
            lambda s, i, w, t: [f"S {s}" * (i == 1), w, "NN", t],
            ["Sentence #", "Word", "POS", "Tag"],
        )
    ],
    "csv of R": [rows(lambda s, i, w, t: [s if i == 1 else "NA", w, t], ["sent", "word", "tag"])],
    "tsv of R": [lines(lambda s, i, w, t: '"' + w.replace('"', '\\"') + f'"\t"{t}"')],
    "joined": [lines(conllu, before="\ufeff# newdoc\n")],
    "csv named": [
        rows(lambda s, i, w, t: [t, w, s], ["classe", "mot", "phrase"]),
        *["--text", "mot", "--label", "classe", "--sentence", "phrase"],
    ],
    "tsv of pandas": [
        rows(lambda s, i, w, t: [i, s, w, t], ["", "sent", "word", "label"], delimiter="\t")
    ],
    "sentence in a row": [
        as_csv([["text", "labels"], *([" ".join(part) for part in zip(*s)] for s in STORIES)])
    ],
    "workbook": [
        workbook(
            {
                "notes": [["Read me"]],
                "data": [["word", "tag"], *(row for s in STORIES for row in [*s, []])],
            }
        )
    ],
    "json lines": ["".join(json.dumps(o) + "\n" for o in objects("tokens", "ner_tags"))],
    "json array": [json.dumps(objects("w", "t"), indent=1), "--text", "w", "--label", "t"],
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_model_and_is_predicted(names, tmp_path, form):
    content, *flags = FORMS[form]
    done = gyre(*train(save(tmp_path / "data", content), tmp_path / "m", "--steps", 1, *flags))
    assert "warning" not in done.stderr or form == "header"
    ours, clean = description(tmp_path / "m"), description(names)
    assert [ours[key] for key in ("data", "classes", "vocabulary", "facts")] == [
        clean[key] for key in ("data", "classes", "vocabulary", "facts")
    ]
    assert words_of(tagged(tmp_path / "m", tmp_path / "data")) == words_of(STORIES)


def test_a_model_reads_other_forms_than_its_own_and_standard_input(tmp_path):
    content, *flags = FORMS["csv named"]
    model = trained(tmp_path, content, "--steps", 1, *flags)
    expected = results("eval", model, tmp_path / "data")
    for text in content, lines():
        assert json.loads(gyre("eval", model, "-", "--json", input=text).stdout) == expected


PAIRS = [(f"w{i}", "XY"[i % 2]) for i in range(12)]
DOUBTFUL = {
    "a header that only --label shows": (
        "id,class\n" + "".join(f"{word},{tag}\n" for word, tag in PAIRS),
        *["--text", 1, "--label", "class"],
    ),
    "tabs in a title above commas": (
        "date\ta\tb\nid,b\n" + "".join(f"{word},{tag}\n" for word, tag in PAIRS),
        *["--text", 1, "--label", "b"],
    ),
    "a header between spaces": (
        "id class\n" + "".join(f"{word} {tag}\n" for word, tag in PAIRS),
        *["--label", "class"],
    ),
    "tags that also stand between spaces": (
        "".join(f"{word},{tag},see {tag}\n" for word, tag in PAIRS),
        *["--text", 1, "--label", 2, "--header", "no"],
    ),
}


@pytest.mark.parametrize("form", DOUBTFUL)
def test_eval_reads_the_training_file_as_training_did(tmp_path, form):
    content, *flags = DOUBTFUL[form]
    model = trained(tmp_path, content, "--steps", 1, *flags)
    assert description(model)["classes"] == ["X", "Y"]
    found = results("eval", model, tmp_path / "data")
    assert found["examples"] == len(PAIRS)
    assert found == results("eval", model, save(tmp_path / "clean", lines(sentences=[PAIRS])))


def test_conllu_has_other_columns_missing_tags_and_words_with_spaces(tmp_path):
    sentences = [*STORIES, [("Hà Nội", "O"), ("skipped", "_")]]
    model = trained(tmp_path, lines(conllu, sentences), "--steps", 1)
    assert "_" not in description(model)["classes"]
    assert results("eval", model, tmp_path / "data")["examples"] == sum(map(len, sentences)) - 1
    assert words_of(tagged(model, tmp_path / "data"))[-1] == ["Hà Nội", "skipped"]
    gyre(*train(tmp_path / "data", tmp_path / "x", "--steps", 1, "--label", "xpos"))
    assert description(tmp_path / "x")["classes"] == ["x0", "x1"]


GOOD = "a\tX\nb\tY\n\n" * 2
SPACED = GOOD.replace("\t", " ")
FAULTS = [
    (GOOD + "c\n", 1, r'line 7: "c" has 1 field, but other lines have 2'),
    (SPACED + "New York Y\n", 1, "line 7: .* 3 fields.*put tabs"),
    ("just\nwords\n", 1, "line 1: has only one field"),
    ("# only a comment\n", 1, "has no words"),
    ("a\tX\n\nb\tX\n", 1, 'the only tag is "X"'),
    ("a\tX\nb\tY\n\nc\t_\n", 1, "only one sentence has tags"),
    (lines(conllu).replace("\n3\t", "\nMar\t", 1), 1, 'line 5: begins with "Mar"'),
    (lines().replace("\tO", "\t_"), 1, "have no tag, and none has O"),
    ("".join(f"{'XY'[i % 2]}\tw{i % 40}\n" for i in range(200)), 1, "tags stand before the words"),
    (
        '{"tokens": ["a"], "tags": ["X"]}\n{"tokens": ["a", "b"], "tags": ["X"]}',
        1,
        "line 2: .*1 tag",
    ),
    ('{"tokens": ["a"], "tags": ["X"]}\n\n{"tokens": ["a"', 1, "line 3: .*not valid JSON"),
    ('{"tokens": ["a"], "x": ["X"], "y": ["Y"]}', 2, "name the column of the tags with --label"),
    ("text,label\nso good,yes\nso bad,no\n", 1, "line 2: has 2 words but 1 tag"),
    ("tokens,tags\n\"['a', 'b']\",\"['X', 'Y']\"\n", 1, "line 2: .*a list in a cell"),
]


@pytest.mark.parametrize(("content", "status", "cause"), FAULTS, ids=[f[2] for f in FAULTS])
def test_a_bad_file_is_refused_with_its_cause(tmp_path, content, status, cause):
    message = refusal(*train(save(tmp_path / "data", content), tmp_path / "m"), status=status)
    assert re.search(f"gyre: {tmp_path / 'data'}.*{cause}", message)


def test_what_is_doubtful_gets_a_warning(tmp_path):
    odd = "mot tagg\n\n# aside\nOslo I-LOC\nLima b-LOC\nin _\n\n" + FORMS["spaces"][0]
    said = gyre(*train(save(tmp_path / "data", odd), tmp_path / "m", "--steps", 1)).stderr
    for warning in [
        "1: no other word has the tag",
        '1: the tag "tagg" marks no span',
        "3: the line is taken as a comment",
        "4: the order of the tags is not one that BIO allows",
        "6: the word has no tag",
        "differ only in case",
    ]:
        assert warning in said


def test_a_column_that_is_not_there_is_an_error(tmp_path):
    data = save(tmp_path / "data", lines(conllu))
    assert 'mean "XPOS"' in refusal(*train(data, tmp_path / "m", "--label", "xpso"), status=2)


def test_a_tiny_file_trains_with_the_defaults(tmp_path):
    two = spaced("Ada/B-PER visits/O Lima/B-LOC | Oslo/B-LOC is/O cold/O")
    data = save(tmp_path / "data", two * 3)
    gyre("train", "tag", data, "--out", tmp_path / "m", "--threads", 1)
    assert results("eval", tmp_path / "m", data)["f1"] == 1


# ---- Figures


def test_figures_are_those_worked_out_by_hand(names, tmp_path):
    answers = "Bo/B-PER Li/I-PER met/O Ada/B-PER Kai/B-PER | in/O New/B-LOC York/I-LOC Oslo/B-LOC"
    # The first span begins with I and is right. The second joins two of the model's, the third is
    # shorter than the model's, and the fourth has a type that the model lacks.
    truth = "Bo/I-PER Li/I-PER met/O Ada/B-PER Kai/I-PER | in/O New/B-LOC York/O Oslo/B-ORG"
    data = save(tmp_path / "data", spaced(truth))
    assert lines(sentences=tagged(names, data)) == spaced(answers)
    found = results("eval", names, data)
    expected = {"examples": 9, "accuracy": 5 / 9, "baseline_accuracy": 5 / 9, "unseen_words": 0}
    expected |= {"spans": 4, "precision": 1 / 5, "recall": 1 / 4, "f1": 2 / 9, "baseline_f1": 2 / 9}
    assert {key: found[key] for key in expected} == pytest.approx(expected)
    assert found["types"] == {
        "PER": pytest.approx({"spans": 2, "precision": 1 / 3, "recall": 1 / 2, "f1": 2 / 5}),
        "LOC": {"spans": 1, "precision": 0, "recall": 0, "f1": 0},
        "ORG": {"spans": 1, "precision": 0, "recall": 0, "f1": 0},
    }


def test_the_loss_is_that_of_the_predictions_and_of_the_history(names):
    data = names.parent / "data"
    assert tagged(names, data) == STORIES
    nats = [-math.log(float(row["probability"])) for row in predictions(names, data)]
    assert results("eval", names, data)["loss"] == pytest.approx(sum(nats) / len(nats), abs=1e-5)
    again = results(*train(data, names, "--steps", 150))
    assert again["loss"] == pytest.approx(results("inspect", names)["held_out"]["loss"], rel=1e-4)


def test_context_and_endings_beat_the_baseline(tmp_path):
    """A word that ends in "ов" is a name. Any other has the tag that the word before it says."""

    def made_up(count, seed):
        pick = random.Random(seed)
        for _ in range(count):
            cue, tag = pick.choice([("на", "NOUN"), ("да", "VERB")])
            name = "".join(pick.choices("бвгджзклмн", k=6)) + "ов"
            sentence = [(cue, "PART"), (pick.choice(["печь", "стих"]), tag)]
            yield (
                [(name, "NAME"), *sentence] if pick.random() < 0.5 else [*sentence, (name, "NAME")]
            )

    model = trained(tmp_path, lines(sentences=[*made_up(100, 0)]), "--steps", 80)
    found = results("eval", model, save(tmp_path / "new", lines(sentences=[*made_up(50, 1)])))
    assert (found["accuracy"], found["unseen_words"], found["unseen_accuracy"]) == (1, 50, 1)
    assert 2 / 3 < found["baseline_accuracy"] < 0.9 and "f1" not in found


# ---- Schemes, and long sentences


def spans_of(tags):
    """By the rules of conlleval."""
    spans, before = [], "O"
    for i, tag in enumerate(tags):
        if before[0] in "BIM" and tag[0] in "IMEL" and before[1:] == tag[1:]:
            spans[-1][1] = i
        elif tag != "O":
            spans.append([i, i, tag[1:]])
        before = tag
    return spans


def spelled(spans, length, letters):
    """`letters` are for a span's first, inner, last and only word. In lower case, one is written
    only beside a span of the same type."""
    tags = ["O"] * length
    for start, end, kind in spans:
        for i in range(start, end + 1):
            letter = letters[3 if start == end else 0 if i == start else 2 if i == end else 1]
            meets = {
                "b": [s for s in spans if s[1] == start - 1],
                "e": [s for s in spans if s[0] == end + 1],
            }
            if letter.islower():
                letter = letter.upper() if any(s[2] == kind for s in meets[letter]) else "I"
            tags[i] = letter + kind
    return tags


SCHEMES = {"BIIB": "BIO", "bIIb": "IOB1", "IIEE": "IOE2", "IIee": "IOE1"}
SCHEMES |= dict.fromkeys(["BIES", "BILU", "BMES"], "BIOES")


@pytest.mark.parametrize("letters", SCHEMES)
def test_even_an_untrained_model_keeps_to_the_scheme_across_windows(tmp_path, letters):
    def respelled(sentence):
        tags = spelled(spans_of([tag for _, tag in sentence]), len(sentence), letters)
        return [(word, tag) for (word, _), tag in zip(sentence, tags)]

    flags = ["--steps", 1, "--rate", 1e-6, "--window", 1 + list(SCHEMES).index(letters)]
    sentences = [respelled(s) for s in STORIES]
    model = trained(tmp_path, lines(sentences=sentences), *flags)
    assert description(model)["facts"]["scheme"] == SCHEMES[letters]
    answers = tagged(model, tmp_path / "data")
    assert words_of(answers) == words_of(sentences)
    assert answers == [respelled(s) for s in answers]

    truth, found = (
        {(i, *span) for i, s in enumerate(part) for span in spans_of([tag for _, tag in s])}
        for part in (sentences, answers)
    )
    f1 = 2 * len(truth & found) / (len(truth) + len(found))
    assert 0 < f1 < 0.9 and results("eval", model, tmp_path / "data")["f1"] == pytest.approx(f1)


def test_a_file_without_breaks_is_tagged_whole(tmp_path):
    model = trained(tmp_path, lines(after=""), "--window", 12, "--steps", 150)
    assert tagged(model, tmp_path / "data") == [[pair for s in STORIES for pair in s]]


# ---- Plain text


def test_plain_text_is_cut_as_the_training_file_was(tmp_path):
    known = "Dr./A do/A n't/B 's/B l'/A -/B :)/B 東京/A 大学/B | a/A well/A -/B known/A one/B"
    model = trained(tmp_path, spaced(known) * 9, "--steps", 1)

    def cut(text, *flags):
        return [" ".join(s) for s in words_of(tagged(model, save(tmp_path / "new", text), *flags))]

    assert cut(
        "Dr. Li don’t know (Ada's 1,200.50 $)...\n\n\"l'eau\" low-key:) U.S.A x/y, #go!!"
    ) == [
        "Dr. Li do n’t know ( Ada 's 1,200.50 $ ) ...",
        '" l\' eau " low - key :) U.S.A x / y , #go !!',
    ]
    assert cut("See https://a.example/b?c=1, or a@b.example. 👩‍🔬🐾") == [
        "See https://a.example/b?c=1 , or a@b.example . 👩‍🔬 🐾"
    ]
    assert cut("東京大学に行く。\n") == ["東京 大学 に 行 く 。"]
    assert cut("one two\nthree four\n") == ["one two", "three four"]
    assert cut("Dr.\n#\nit's\n\n東京\n") == ["Dr. # it's", "東京"]
    assert cut("yes\nno\n", "--lines", "sentences") == ["yes", "no"]
    assert cut("n;memo\n1;Go on\n", "--text", "memo") == ["Go on"]
    assert cut("word, tag\n", "--lines", "sentences") == ["word , tag"]
    assert cut("New York\nis\n", "--lines", "words") == ["New York is"]
    assert cut("one X\ntwo Y\n", "--lines", "columns") == ["one two"]
    assert cut('id,text\n1,"Well, yes."\n2,No way\n') == ["Well , yes .", "No way"]


# ---- Sentences in tables

MEMOS = [["id", "memo"], ["A7", "Ada met Kai"], ["A8", ""], ["A9", "Oslo"]]
NUMBERED = [("1", "Ada"), ("1", "met"), ("1", "Kai"), ("3", "Oslo")]


@pytest.mark.parametrize(
    ("content", "flags"),
    [
        (MEMOS, ["--text", "memo"]),
        (MEMOS, ["--text", 2]),
        (MEMOS, ["--text", 2, "--header", "yes"]),
        (MEMOS[1:], ["--text", 2]),
        (MEMOS[1:], ["--text", 2, "--lines", "columns"]),
        (as_csv(MEMOS, delimiter="\t"), ["--text", "memo", "--keep", "id"]),
        ("id\tmemo\nA7\tAda met Kai\nA8\t\nA9\tOslo\n", ["--text", "memo"]),
        ('{"n": [1, 2], "text": "Ada met\\nKai"}\n{"text": ""}\n{"text": "Oslo"}', []),
        ('{"tokens": ["Ada", "met", "Kai"]}\n{"tokens": []}\n{"tokens": ["Oslo"]}', []),
    ],
)
def test_a_sentence_has_the_number_of_its_row(names, tmp_path, content, flags):
    found = predictions(names, save(tmp_path / "new", content), *flags)
    assert [(row["sentence"], row["word"]) for row in found] == NUMBERED


def test_columns_are_kept_beside_the_tags(names, tmp_path):
    path = save(tmp_path / "new", [["tag", "memo"], *MEMOS[1:]])
    found = predictions(names, path, "--text", "memo", "--keep", "tag")
    assert [*found[0]] == ["tag", "sentence", "word", "predicted_tag", "probability"]
    assert [row["tag"] for row in found] == ["A7", "A7", "A7", "A9"]
    path = save(path, "n,sent,word\n5,1,Ada\n6,1,met\n7,2,Kai\n")
    found = predictions(names, path, "--keep", "n")
    assert [row["n"] + row["sentence"] for row in found] == ["51", "61", "72"]


@pytest.mark.parametrize(
    ("content", "flags", "cause"),
    [
        (MEMOS, ["--text", "memmo"], 'did you mean "memo"'),
        ("Ada met Kai\nin Oslo\n", ["--text", 2], 'there is no column "2"'),
        ("id\tmemo\nA7\tAda met Kai\n", [], "name the column of the words with --text"),
        ("Ada\tmet Kai\nBo Li\tin Oslo\n", [], "--lines sentences"),
    ],
)
def test_sentences_in_an_unknown_column_are_asked_about(names, tmp_path, content, flags, cause):
    assert cause in refusal("predict", names, save(tmp_path / "new", content), *flags, status=2)


def test_empty_items_of_arrays_keep_their_places(names, tmp_path):
    item = {"tokens": ["", "Ada", " ", "met", "Oslo"], "tags": ["O", "B-PER", "O", None, "B-LOC"]}
    found = results("eval", names, save(tmp_path / "new", json.dumps(item)))
    assert (found["examples"], found["accuracy"]) == (2, 1)


# ---- Runs, the report and export


def test_an_interrupted_run_resumes_to_the_same_weights(tmp_path):
    flags = ["--steps", 400, "--patience", 0, "--iterations-per-loop", 5, "--batch", 4]
    whole = trained(tmp_path, lines(), *flags)
    words = train(tmp_path / "data", tmp_path / "broken", *flags)
    with subprocess.Popen(
        command(*words, "--loop", "eager"), stderr=subprocess.PIPE, text=True
    ) as run:
        next(line for line in run.stderr if line.startswith("eval"))
        run.send_signal(signal.SIGINT)
        assert "interrupted" in run.stderr.read()
    resumed = results(*words)
    assert resumed["step"] == 400
    assert resumed["loss"] == pytest.approx(results("inspect", whole)["held_out"]["loss"], rel=1e-3)


def test_the_brier_score_chooses_the_weights(tmp_path):
    """Some tags are swapped, so that the loss rises before the Brier score does."""
    pick = random.Random(0)
    noisy = [[(w, t[2:] or t if pick.random() < 0.93 else "X") for w, t in s] for s in STORIES]
    data = save(tmp_path / "data", lines(sentences=noisy))
    flags = ["--steps", 120, "--patience", 0, "--holdout", 0.5]
    kept = results(*train(data, tmp_path / "m", *flags))["best_step"]
    history = json.loads((tmp_path / "m" / "history.json").read_text())
    best = {k: min(history, key=lambda e: e["held_out"][k])["step"] for k in ("brier", "loss")}
    assert kept == best["brier"] != best["loss"]


def test_replicas_and_partitions_train_alike(tmp_path):
    data = save(tmp_path / "data", lines())
    flags = ["--steps", 10, "--dropout", 0, "--layers", 2, "--cell", "lstm", "--threads", 2]
    cut = ["--input-mode", "per-host-v2", "--cores-per-replica", 2, "--partition", "2x1"]
    losses = [
        results(*train(data, tmp_path / str(i), *flags, *more))["loss"]
        for i, more in enumerate([[], ["--replicas", 2], cut])
    ]
    assert losses == pytest.approx([losses[0]] * 3, rel=1e-3)


def test_the_report_and_the_csv_keep_text_as_text(tmp_path):
    word, tag = "=<script>a</script>", "B-<img>"
    sentences = [[(word, tag), *s] for s in STORIES]
    model = trained(tmp_path, lines(sentences=sentences), "--steps", 6, "--rate", 1e-6)
    parser, elements, texts = HTMLParser(), set(), set()
    parser.handle_starttag = lambda name, _: elements.add(name)
    parser.handle_data = texts.add
    parser.feed((model / "report.html").read_text("utf-8"))
    assert not elements & {"script", "img"}
    assert {word, tag, "<img>", "Learning curves", "Spans", "Commonest confusions"} <= texts
    assert predictions(model, tmp_path / "data")[0]["word"] == "'" + word


def features(word):
    """As docs/tag.md gives them."""
    low = word.lower()
    shape = "".join(
        "X" if c.isupper() else "x" if c.islower() else "0" if c.isdigit() else c for c in word
    )
    return [
        f"w:{word}" * (word != low),
        f"l:{low}",
        "s:" + re.sub(r"(.)\1+", r"\1\1", shape),
        *(f"b:{low[:n]}" * (n <= len(low)) for n in range(1, 5)),
        *(f"e:{low[-n:]}" * (n <= len(low)) for n in range(1, 6)),
    ]


def test_exported_code_gives_the_same_probabilities(names):
    words = ["Zoë", "van", "Dam", "naïve", "77", "Limassol", ","]
    numbers = ", ".join(f"number_of({literal(f)})" for word in words for f in features(word))
    body = rf"""
    RUN(&net_initial, &((net_inputs){{{{(int32_t[]){{{numbers}}}, {{{len(words)}, 12}}}}}}));
    for (int i = 0; i < {len(words)} * NET_CLASSES_SIZE; i++)
        printf("%f ", exp(out.log_probabilities.data[i]));"""
    chances = [*map(float, printed_by(names.parent, body).split())]
    classes = description(names)["classes"]
    expected = predictions(names, save(names.parent / "new", "\n".join(words)))
    assert [
        chances[i * len(classes) + classes.index(row["tag"])] for i, row in enumerate(expected)
    ] == pytest.approx([float(row["probability"]) for row in expected], abs=1e-5)


def test_a_table_that_only_its_numbered_columns_revealed_can_be_evaluated(tmp_path):
    table = tmp_path / "words"
    rows = (f"{'XY'[i % 2]},w{i % 2},a note\n" + "\n" * (i % 5 == 4) for i in range(200))
    table.write_text("".join(rows))
    gyre("train", "tag", table, "--text", "2", "--label", "1", "--out", tmp_path / "m")
    assert results("eval", tmp_path / "m", table)["accuracy"] == 1
