"""Models as C, used as their headers say, against the command's own answers; and --native."""

import pytest
from exported import printed_by
from running import (
    description,
    gyre,
    language,
    predictions,
    recurrent,
    refusal,
    results,
    sales,
    save,
    sentences,
)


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


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    gyre(*recurrent(save(folder / "data", sales()), folder / "m", "--steps", 20))
    return folder


def test_a_recurrent_forecaster_gives_the_same_forecast(shop):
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
