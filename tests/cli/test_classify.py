"""What the classifier learns, reports and exports, on data whose answer is known."""

import collections
import json
import math
import random
import re
import shutil

import numpy as np
import pytest
from exported import literal, printed_by
from running import classify, description, gyre, messages, predictions, refusal, results, save
from safetensors.numpy import load_file

QUICK = ["--size", 16, "--steps", 120, "--rate", 0.03, "--batch", 16]


BOTH = pytest.mark.parametrize("network", [[], ["--cell", "lstm"]], ids=["blend", "rnn"])


@BOTH
def test_eval_agrees_with_predict(network, tmp_path):
    folder = tmp_path / "m"
    outcome = results(*classify(save(tmp_path / "data", messages(150)), folder, *QUICK, *network))
    assert outcome["examples"] == 15 and outcome["accuracy"] == 1

    rows = messages(200, seed=1)
    answers = predictions(folder, save(tmp_path / "texts", [row[:1] for row in rows]))
    assert [[answer["text"], answer["label"]] for answer in answers] == rows[1:]
    measured = results("eval", folder, save(tmp_path / "test", [*rows, ["soup", "unheard of"]]))
    assert measured["examples"] == 201 and measured["accuracy"] == pytest.approx(200 / 201)
    nats = -np.log([float(answer["probability"]) for answer in answers])
    assert measured["loss"] == pytest.approx(nats.mean(), rel=1e-3)
    assert measured["step"] == outcome["best_step"]

    gaps = predictions(folder, save(tmp_path / "gaps", "id,body\n1,\n2,dog\n"), "--text", "body")
    assert [answer["label"] for answer in gaps] == ["", "pets"]


def test_a_script_without_spaces(tmp_path):
    pick = random.Random(0)

    def row(i):
        noise = ["".join(pick.choices("的一是在不了有和人这", k=4)) for _ in range(2)]
        return [("退款", "แมว")[i % 2].join(noise), "ab"[i % 2]]

    path = save(tmp_path / "data", [messages()[0], *map(row, range(200))])
    assert results(*classify(path, tmp_path / "m", *QUICK))["accuracy"] == 1


@pytest.mark.parametrize(
    ("flags", "share"),
    [
        ([], 0.2),
        (["--balance"], 0.5),
        (["--weight", "cost"], 0.8),
        (["--weight", "cost", "--balance"], 0.5),
    ],
)
def test_weights_set_the_odds_where_the_text_tells_nothing(flags, share, tmp_path):
    rows = [["same", "rare", 16] if i % 5 == 0 else ["same", "usual", 1] for i in range(200)]
    path = save(tmp_path / "data", [[*messages()[0], "cost"], *rows])
    gyre(*classify(path, tmp_path / "m", "--steps", 150, "--rate", 0.02, "--dropout", 0, *flags))
    answer = predictions(tmp_path / "m", path)[0]
    assert float(
        answer["probability" if answer["label"] == "rare" else "second_probability"]
    ) == pytest.approx(share, abs=0.06)


def test_a_negative_weight_is_refused(tmp_path):
    path = save(tmp_path / "data", [[*messages()[0], "cost"], ["a", "b", 1], ["c", "d", -1]])
    assert 'line 3, column 3 ("cost")' in refusal(
        *classify(path, tmp_path / "m", "--weight", "cost")
    )


def features(text):
    for token in re.findall(r"[^\W_]+|\S", text.lower()):
        parts = [f"b:{token[:3]}", f"c:{token[:5]}", f"e:{token[-3:]}"]
        yield [f"w:{token[:32]}", *(parts if token.isalnum() else [""] * 3)]


@BOTH
def test_an_export_gives_the_same_labels_whatever_they_are(network, tmp_path):
    hostile = 'x*/ "??/\\ %s é'
    rows = [[text, hostile if topic == "pets" else topic] for text, topic in messages()]
    gyre(*classify(save(tmp_path / "data", rows), tmp_path / "m", *QUICK, *network))
    texts = ['My DOG is "so" here;', "café", "well, brakes again"]
    body = ""
    for text in texts:
        tokens = list(features(text))
        numbers = ", ".join(f"number_of({literal(f)})" for token in tokens for f in token)
        body += rf"""
        RUN(&net_initial, &((net_inputs){{{{(int32_t[]){{{numbers}}}, {{{len(tokens)}, 4}}}}}}));
        for (int c = 0; c < NET_CLASSES_SIZE; c++)
            printf("%s\t%f\t", net_classes[c], exp(out.log_probabilities[c]));
        puts("");"""
    new = save(tmp_path / "new", [["message text"], *([text] for text in texts)])
    expected = predictions(tmp_path / "m", new)
    assert expected[0]["label"] == hostile
    for row, line in zip(expected, printed_by(tmp_path, body).splitlines(), strict=True):
        cells = line.split("\t")
        chances = dict(zip(cells[::2], map(float, cells[1::2])))
        for which in ("", "second_"):
            chance = float(row[f"{which}probability"])
            assert chances[row[f"{which}label"]] == pytest.approx(chance, abs=1e-5)


# ---- The two paths


def terms_of(tokens, words):
    """The terms of the linear path for tokens whose words are all known, with their factors."""
    for before, token in zip([None, *tokens], tokens):
        assert token in words
        yield ("word", token), 1.5
        if before:
            yield ("pair", before, token), 1.8
        marked = f" {token} "
        for length in range(2, 6) if len(token) > 1 else ():
            yield from ((marked[i : i + length], 1) for i in range(len(marked) - length + 1))


def test_the_model_is_the_one_that_the_manual_describes(tmp_path):
    """NumPy computes both paths. The linear one's terms are numbered in an order of the model's own,
    so it is checked on the values that the weights' own tables give, and those against TF-IDF."""
    rows, folder = messages(60), tmp_path / "m"
    gyre(*classify(save(tmp_path / "data", rows), folder, "--steps", 30, "--layers", 2))
    stored = load_file(folder / "weights.safetensors")
    w = {name.removeprefix("model/"): value for name, value in stored.items()}
    numbers = {f: i + 1 for i, f in enumerate(description(folder)["vocabulary"])}
    texts = [[token[0][2:] for token in features(text)] for text, _ in rows[1:]]
    words = {token for text in texts for token in text}
    having = collections.Counter(t for text in texts for t in dict(terms_of(text, words)))

    def probabilities(text):
        tokens = np.array([[numbers.get(f, 0) for f in token] for token in features(text)])
        x = (w["embedding/table"][tokens] * (tokens > 0)[..., None]).sum(1)
        for i in range(2):
            near, after = w[f"convolution/{i}/kernel"], np.vstack([x[1:], 0 * x[:1]])
            so_far = x.cumsum(0) / np.sqrt(np.arange(1, len(x) + 1))[:, None]
            z = x @ near[0] + after @ near[1] + so_far @ w[f"context/{i}/kernel"]
            x = np.tanh(z + w[f"convolution/{i}/bias"])
        convolved = x.max(0) @ w["output/kernel"] + w["output/bias"]

        starts, pairs, ids = w["terms/starts"], list(w["terms/pairs"][:-1]), tokens[:, 0]
        found = [t for i in ids for t in w["terms/spellings"][starts[i] : starts[i + 1]]]
        first_pair = len(w["terms/rarities"]) - len(pairs)
        keys = ids[:-1] * (len(numbers) + 1) + ids[1:]
        found += [first_pair + pairs.index(key) for key in keys if key in pairs]
        terms, counts = np.unique(found, return_counts=True)
        values = (1 + np.log(counts)) * w["terms/rarities"][terms]
        named = collections.Counter(terms_of([t[0][2:] for t in features(text)], words))
        expected = [
            factor * (1 + math.log(count)) * (1 + math.log(61 / (1 + having[term])))
            for (term, factor), count in named.items()
            if having[term]
        ]
        assert sorted(values) == pytest.approx(sorted(expected), rel=1e-5)
        linear = values / np.linalg.norm(values) @ w["linear/table"][terms] + w["linear/bias"]
        factors = np.exp(w["mixture"][:2]) * [0.5, 0.6]
        odds = np.exp(factors[0] * convolved + factors[1] * linear)
        return odds / odds.sum()

    new = ["dog", "soup soup soup, the café is here; again my tyre", 'brake "so" cat']
    answers = predictions(folder, save(tmp_path / "new", [rows[0][:1], *([text] for text in new)]))
    for text, answer in zip(new, answers, strict=True):
        best = sorted(probabilities(text), reverse=True)[:2]
        given = [float(answer["probability"]), float(answer["second_probability"])]
        assert given == pytest.approx(best, abs=1e-5)


def test_the_order_of_distant_words_counts(tmp_path):
    pick = random.Random(0)

    def row():
        first, second = pick.sample(["cat", "dog"], 2)
        gaps = [" ".join(pick.choices("abcdefgh", k=pick.randint(2, 5))) for _ in range(3)]
        return [f"{gaps[0]} {first} {gaps[1]} {second} {gaps[2]}", first]

    path = save(tmp_path / "data", [messages()[0], *(row() for _ in range(400))])
    assert results(*classify(path, tmp_path / "m", *QUICK, "--steps", 200))["accuracy"] > 0.95


def test_the_model_learns_the_held_out_rows_only_after_they_are_measured(tmp_path):
    """Each row has a word of its own and a label by lot, so all that can be learned is by heart."""
    pick = random.Random(0)
    rows = [["".join(pick.choices("bcdfghjklmnpqrst", k=9)), "ab"[i % 2]] for i in range(400)]
    path, folder = save(tmp_path / "data", [messages()[0], *rows]), tmp_path / "m"
    outcome = results(*classify(path, folder, "--holdout", 0.5, "--steps", 150))
    assert outcome["examples"] == 200 and outcome["accuracy"] < 0.62
    assert results("eval", folder, path)["accuracy"] > 0.95


def test_probabilities_match_how_often_the_answer_is_right(tmp_path):
    pick = random.Random(0)

    def rows(count):
        noisy = [[text, topic] for text, topic in messages(count, seed=count)[1:]]
        for row in noisy:
            row[0] += " " + "".join(pick.choices("bcdfghjklm", k=5))
            row[1] = row[1] if pick.random() < 0.55 else pick.choice(["food", "pets", "cars"])
        return [messages()[0], *noisy]

    gyre(*classify(save(tmp_path / "data", rows(900)), tmp_path / "m", "--steps", 150))
    test = rows(1000)
    answers = predictions(tmp_path / "m", save(tmp_path / "test", test))
    right = np.mean([answer["label"] == row[1] for answer, row in zip(answers, test[1:])])
    assert right > 0.62
    assert np.mean([float(a["probability"]) for a in answers]) == pytest.approx(right, abs=0.08)


def test_rare_classes_and_new_forms_of_words(tmp_path):
    rows = [*messages(60), ["my passport expired", "travel"], *[["the invoices", "money"]] * 2]
    done = gyre(*classify(save(tmp_path / "data", rows), tmp_path / "m", "--balance"))
    assert 'line 62, column 2 ("topic"): no other row has the label "travel"' in done.stderr
    answers = predictions(tmp_path / "m", save(tmp_path / "new", "my passports\nan invoice\n"))
    assert [answer["label"] for answer in answers] == ["travel", "money"]


def test_many_classes_do_not_widen_the_linear_table(tmp_path):
    rows = [[f"{filler} n{i}x", f"c{i}"] for i in range(300) for filler in ("a", "b", "c")]
    path = save(tmp_path / "data", [messages()[0], *rows])
    assert results(*classify(path, tmp_path / "m", "--steps", 100))["accuracy"] > 0.9
    assert results("inspect", tmp_path / "m")["weights"]["model/linear/table"][1] == 256


def test_the_window_grows_to_take_in_long_texts(tmp_path):
    rows = [[f"{'a ' * 420}{text}", topic] for text, topic in messages(30)[1:]]
    path = save(tmp_path / "data", [messages()[0], *rows])
    gyre(*classify(path, tmp_path / "m", "--steps", 30, "--size", 2))
    assert description(tmp_path / "m")["options"]["window"] == 800
    assert results("eval", tmp_path / "m", path)["accuracy"] > 0.9
    gyre("export", tmp_path / "m", "--out", tmp_path / "net")
    cut = gyre(*classify(path, tmp_path / "cut", "--steps", 1, "--window", 9))
    assert "only the first 9 words are read" in cut.stderr


# ---- Predicting


@pytest.fixture(scope="module")
def topics(tmp_path_factory):
    """A model that has only the two files that a model needs."""
    folder = tmp_path_factory.mktemp("topics")
    gyre(*classify(save(folder / "data", messages()), folder / "m", *QUICK))
    for name in "model.json", "weights.safetensors":
        shutil.copy(folder / "m" / name, folder)
    return folder


def test_every_row_gets_a_line_with_the_columns_that_are_kept(topics, tmp_path):
    path = save(tmp_path / "new", "id,Message text,label\n1,soup,=x\n,,\n\n4,,y\n5,dog,\n")

    def columns(*flags):
        answers = predictions(topics, path, *flags)
        return {name: [answer[name] for answer in answers] for name in answers[0]}

    labels = ["food", "", "", "", "pets"]
    plain, some, every = columns(), columns("--keep", "ID"), columns("--keep", "all")
    assert plain["label"] == labels and plain["text"] == ["soup", "", "", "", "dog"]
    assert some == {"id": ["1", "", "", "4", "5"], **plain} and next(iter(some)) == "id"
    assert list(every)[:5] == ["id", "Message text", "label", "predicted_label", "probability"]
    assert every["label"] == ["'=x", "", "", "y", ""] and every["predicted_label"] == labels
    assert 'no column "di"' in refusal("predict", topics, path, "--keep", "di", status=2)


@pytest.mark.parametrize(
    ("content", "flags"),
    [
        ('my soup, again\n\n"so" is the dog\ntyre\n', []),
        ("__label__food my soup, again\n\n__label__cars the dog\ntyre\n", []),
        ("soup,soup\n\ndog,cat\ntyre,brake\n", ["--text", ""]),
    ],
)
def test_lines_of_text_need_no_header(content, flags, topics, tmp_path):
    answers = predictions(topics, save(tmp_path / "new", content), *flags)
    assert [answer["label"] for answer in answers] == ["food", "", "pets", "cars"]


@pytest.mark.parametrize("content", ["body\nsoup\ndog\n", "id,body\n1,soup\n2,my dog\n"])
def test_a_table_with_other_columns_is_not_taken_for_lines(content, topics, tmp_path):
    assert '"body"' in refusal("predict", topics, save(tmp_path / "new", content), status=2)


@pytest.mark.parametrize("line", ["message text", "by phone, message text, and mail"])
@pytest.mark.parametrize("place", [1, 3])
def test_a_line_with_the_name_of_the_column_is_a_text(line, place, topics, tmp_path):
    texts = ["my soup", "the dog", "a tyre"]
    texts.insert(place, line)
    answers = predictions(topics, save(tmp_path / "new", "\n".join(texts)))
    assert [answer["text"] for answer in answers] == texts


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("new", 'Our notes\n"my\nsoup"\nthe dog\n'),
        ("new.csv", "Текст\nmy soup\nthe dog\n"),
        ("NEW.TSV", "What did you think of it?\nmy soup\nthe dog\n"),
        ("new.csv", "id, body\n1, my soup\n2, the dog\n"),
    ],
)
def test_a_table_with_another_heading_is_asked_about(name, content, topics, tmp_path):
    path = save(tmp_path / name, content)
    message = refusal("predict", topics, path, status=2)
    assert "--text NAME" in message and "--text ''" in message
    column = 2 if content.startswith("id") else 1
    answers = predictions(topics, path, "--text", column, "--header", "yes")
    assert [answer["label"] for answer in answers] == ["food", "pets"]


def test_a_quoted_cell_is_one_text(topics, tmp_path):
    path = save(tmp_path / "new", '"my\nsoup"\nthe dog\n')
    assert [a["text"] for a in predictions(topics, path, "--text", 1)] == ["my\nsoup", "the dog"]


@pytest.mark.parametrize("lead", ["", "```json\n", "# From today\n\n"])
def test_json_lines_give_a_line_for_each_object(lead, topics, tmp_path):
    content = lead + '{"t": "soup \\ud83d"}\n// more\n{"t": "\\ude00\\ud83d\\ude00 dog"}\n'
    answers = predictions(topics, save(tmp_path / "new", content), "--text", "t")
    assert [answer["text"] for answer in answers] == ["soup \ufffd", "\ufffd😀 dog"]


def test_stray_quotes_are_named_among_spaced_commas(topics, tmp_path):
    content = 'id,t\n1, soup\n2, dog\n3,"a cat\n4, bread\n5, tyre of 5"\n6, brake\n'
    told = gyre("predict", topics, save(tmp_path / "new", content), "--text", "t").stderr
    assert told.count("remove them if they are stray") == 1 and "line 4," in told


@pytest.mark.parametrize(
    "flags", [["--steps", 5], ["--steps", 5, "--quiet"], ["--patience", 1, "--rate", 1]]
)
def test_a_finished_run_is_explained_in_the_words_of_the_command(flags, topics, tmp_path):
    words = classify(topics / "data", tmp_path / "m", *flags)
    first, again = results(*words), gyre(*words, "--json")
    assert json.loads(again.stdout)["step"] == first["step"]
    assert "checkpoint_dir" not in again.stderr
    assert ("trains it further" in again.stderr) == ("--quiet" not in flags)


def test_only_fasttexts_form_needs_no_columns_named(topics, tmp_path):
    lines = "".join(f"__label__{topic} {text}\n" for text, topic in messages()[1:])
    path, folder = save(tmp_path / "lines", lines), tmp_path / "m"
    gyre("train", "classify", path, "--out", folder, *QUICK)
    assert results("eval", folder, path) == results("eval", topics, path)
    message = refusal("train", "classify", topics / "data", "--out", tmp_path / "n", status=2)
    assert "needs --text COLUMN and --label COLUMN" in message
    assert '"Message text", "topic"' in message


def test_a_damaged_description_is_refused(topics, tmp_path):
    facts = description(topics)
    save(tmp_path / "model.json", json.dumps(facts | {"facts": facts["facts"] | {"terms": -1}}))
    assert "is damaged" in refusal("predict", tmp_path, topics / "data")
