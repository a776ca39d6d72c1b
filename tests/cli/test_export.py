"""Models as C, used as their headers say, against the command's own answers; and --native."""

import json
import re
import subprocess

import pytest
from running import (
    classify,
    description,
    forecast,
    gyre,
    language,
    messages,
    predictions,
    refusal,
    results,
    sales,
    save,
    sentences,
)

FRAME = """
#include <math.h>
#include <stdio.h>
#include <string.h>
#include "net.h"
#include "net_tables.h"

#define RUN(state, in) if (net_run(state, in, &out, memory, sizeof memory, NULL)) return 1
static char memory[NET_MEMORY_SIZE];
static net_outputs out;

#ifdef NET_VOCABULARY_SIZE
static int32_t number_of(const char *text) {
    int32_t i = NET_VOCABULARY_SIZE - 1;
    while (i && strcmp(net_vocabulary[i], text)) i--;
    return i;
}
#endif

int main(void) {
BODY
}
"""


def printed_by(folder, body):
    """Exports the model `m` in the folder, and runs a C program with that body on it."""
    gyre("export", folder / "m", "--out", folder / "net")
    save(folder / "main.c", FRAME.replace("BODY", body))
    strict = ["-std=c11", "-Wall", "-Wextra", "-pedantic", "-Werror"]
    subprocess.run(["cc", *strict, "main.c", "net.c", "-lm"], cwd=folder, check=True)
    return subprocess.check_output([folder / "a.out"], encoding="utf-8")


def literal(text):
    return json.dumps(text, ensure_ascii=False)


def test_a_language_model_writes_the_same_text(tmp_path):
    data = save(tmp_path / "data", sentences())
    gyre(*language(data, tmp_path / "m", "--layers", 2, "--size", 16, "--rate", 0.03))
    body = r"""
    static net_state state;
    state = net_initial;
    for (int again = 0; again < 2; again++) {
        RUN(&state, &((net_inputs){.character = number_of("\n"), .restart = 1}));
        for (int i = 0, next = number_of("猫"); i <= 30; i++) {
            fputs(net_vocabulary[next], stdout);
            RUN(&state, &(net_inputs){.character = next});
            next = 1;
            for (int c = 2; c < NET_VOCABULARY_SIZE; c++)
                if (out.log_probabilities[c] > out.log_probabilities[next]) next = c;
        }
    }"""
    flags = ["--prompt", "猫", "--length", 30, "--temperature", 0]
    expected = gyre("generate", tmp_path / "m", *flags).stdout[:31]
    assert len(set(expected)) > 4
    assert printed_by(tmp_path, body) == expected * 2


def features(text):
    for token in re.findall(r"[^\W_]+|\S", text.lower()):
        parts = [f"b:{token[:3]}", f"c:{token[:5]}", f"e:{token[-3:]}"]
        yield [f"w:{token[:32]}", *(parts if token.isalnum() else [""] * 3)]


def test_a_classifier_gives_the_same_labels_whatever_they_are(tmp_path):
    hostile = 'x*/ "??/\\ %s é'
    rows = [[text, hostile if topic == "pets" else topic] for text, topic in messages()]
    gyre(*classify(save(tmp_path / "data", rows), tmp_path / "m", "--rate", 0.03))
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


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    gyre(*forecast(save(folder / "data", sales()), folder / "m", "--steps", 20))
    return folder


def test_a_forecaster_gives_the_same_forecast(shop):
    folder = shop
    window = description(folder / "m")["options"]["window"]
    past = ", ".join(f"{{{level}, {heat}}}" for _, level, heat in sales()[-window:])
    body = f"""
    const double past[NET_WINDOW][NET_COLUMNS_SIZE] = {{{past}}};
    RUN(&net_initial, &(net_inputs){{past[0]}});
    printf("%s %s", net_columns[0], net_columns[1]);
    for (int i = 0; i < NET_HORIZON; i++) printf(" %f", out.forecast[i]);"""
    words = printed_by(folder, body).split()
    expected = [float(row["sales"]) for row in predictions(folder / "m", folder / "data")]
    assert words[:2] == ["sales", "heat"]
    assert [*map(float, words[2:])] == pytest.approx(expected, rel=1e-5)


def test_only_an_earlier_export_is_replaced(shop, tmp_path):
    model = shop / "m"
    assert "--out NAME" in refusal("export", model, status=2)
    assert "letters" in refusal("export", model, "--out", tmp_path / "net.c")
    own = save(tmp_path / "net_tables.h", "int mine;")
    assert "not an export" in refusal("export", model, "--out", tmp_path / "net")
    assert [*tmp_path.iterdir()] == [own] and own.read_text() == "int mine;"
    own.unlink()
    for _ in range(2):
        gyre("export", model, "--out", "net", cwd=tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["net.c", "net.h", "net_tables.h"]


def test_native_insists_on_machine_code_which_measures_as_the_vm_does(shop, monkeypatch):
    words = ["eval", shop / "m", shop / "data"]
    emitted = results(*words, "--native")
    monkeypatch.setenv("GYRE_SKIP_PASSES", "emit")
    assert results(*words) == emitted
    assert "native code was asked for" in gyre(*words, "--native", status=1).stderr
