"""Many series in one file, in each layout, and the columns that go with them."""

import random
from calendar import month_abbr
from datetime import date, datetime, timedelta

import pytest
from running import description, gyre, predictions, refusal, save
from timed import days, fingerprint, learn, month, training

LEVELS = {"north": 100, "south": 900, "west": 5000}
STARTS = {"north": 0, "south": 7, "west": 3}
ENDS = {"north": 30, "south": 30, "west": 26}


def value(name, i):
    return LEVELS[name] + i * 7 % 5 if STARTS[name] <= i < ENDS[name] else ""


def long_rows(header=("series", "date", "value")):
    cells = ([name, month(i), value(name, i)] for name in LEVELS for i in range(30))
    return [list(header), *(row for row in cells if row[2] != "")]


def by_series(rows, key="series"):
    found = {}
    for row in rows:
        found.setdefault(row[key], []).append(row)
    return found


def shuffled(rows):
    return [rows[0], *random.Random(0).sample(rows[1:], len(rows) - 1)]


LONG = ["--target", "value", "--series", "series"]
COLUMNS = [["date", *LEVELS], *([month(i), *(value(n, i) for n in LEVELS)] for i in range(30))]
LAYOUTS = {
    "shuffled": (shuffled(long_rows()), LONG),
    "by date": ([long_rows()[0], *sorted(long_rows()[1:], key=lambda row: row[1])], LONG),
    "named columns": (COLUMNS, ["--target", "west,north,south"]),
    "all columns": ([[i or "no", *row, "x"] for i, row in enumerate(COLUMNS)], ["--target", "*"]),
    "times as headings": ([["series", *row[1:]] if row[0] == "date" else list(row) for row in zip(*COLUMNS, strict=True)], LONG),
    "months as headings": (
        [
            ["series", "Year", *month_abbr[1:], "Annual"],
            *(
                [name, 2020 + year, *(value(name, 12 * year + i) for i in range(12)), 1]
                for name in LEVELS
                for year in (2, 1, 0)
            ),
        ],
        LONG,
    ),
}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("long")
    learn(folder, long_rows(), *LONG)
    return folder / "model"


def test_each_series_is_continued_from_its_own_end_and_level(model):
    found = by_series(predictions(model, model.parent / "data.csv"))
    assert set(found) == set(LEVELS)
    for name, rows in found.items():
        assert [row["date"] for row in rows] == [str(month(ENDS[name] + i)) for i in range(3)]
        assert all(abs(float(row["value"]) - LEVELS[name]) < 20 for row in rows)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_holds_the_same_series(layout, model, tmp_path):
    rows, flags = LAYOUTS[layout]
    learn(tmp_path, rows, *flags)
    assert fingerprint(tmp_path / "model") == fingerprint(model)

    # Each model reads the other's file.
    def forecasts(folder, data):
        found = predictions(folder, data / "data.csv")
        return sorted((row["series"], row["date"][:7], row["value"]) for row in found)

    expected = forecasts(model, model.parent)
    assert forecasts(tmp_path / "model", model.parent) == expected
    if layout != "all columns":
        assert forecasts(model, tmp_path) == expected


def test_a_later_file_may_have_one_row_and_no_series_column(model, tmp_path):
    rows = predictions(model, save(tmp_path / "a", [["date", "value"], ["2031-12-01", 7]]))
    assert [row["date"] for row in rows] == ["2032-01-01", "2032-02-01", "2032-03-01"]


def test_series_of_one_row_and_of_none(tmp_path):
    done = learn(tmp_path, [*long_rows(), ["new", month(29), 3], ["none", month(29), ""]], *LONG)
    assert 'the series "none" has no values, and is left out' in done.stderr
    assert set(by_series(predictions(tmp_path / "model", tmp_path / "data.csv"))) == {*LEVELS, "new"}


def test_a_name_in_another_case_is_the_same_series_unless_both_have_the_time(model, tmp_path):
    rows = long_rows()
    rows[1][0] = "NORTH"
    assert 'line 2, column 1 ("series"): the series is taken' in learn(tmp_path, rows, *LONG).stderr
    assert fingerprint(tmp_path / "model") == fingerprint(model)
    rows = [[row[0].replace("south", "North"), *row[1:]] for row in long_rows()]
    assert set(by_series(predictions(model, save(tmp_path / "b", rows)))) == {"north", "North", "west"}


def test_a_heading_with_a_comma_is_one_target(tmp_path):
    learn(tmp_path, [["date", "a,b", "a", "b"], *([d, 1, 2, 3] for d in days(9))], "--target", "a,b")
    assert description(tmp_path / "model")["columns"] == ["a,b"]


def stores():
    pick = random.Random(0)
    return [
        ["date", "store", "item", "area", "weekday", "price", "y"],
        *(
            [day, store, item, 50 * store, day.weekday(), pick.randint(1, 9), pick.randint(1, 99)]
            for day in days(20)
            for store in (1, 2, 3)
            for item in ("jam", "tea")
        ),
    ]


def test_several_columns_name_a_series_and_what_tells_nothing_is_no_input(tmp_path):
    learn(tmp_path, stores(), "--series", "store,item")
    assert description(tmp_path / "model")["columns"] == ["y", "price"]
    rows = predictions(tmp_path / "model", tmp_path / "data.csv")
    assert len(rows) == 18 and len({(row["store"], row["item"]) for row in rows}) == 6


def two_loggers():
    start = datetime(2024, 1, 1)
    times = (start + timedelta(minutes=10 * (i // 2), seconds=3 * (i % 2)) for i in range(40))
    return [["time", "room", "y"], *([t, "ab"[i % 2], i] for i, t in enumerate(times))]


HIDDEN = {
    "two columns": (stores(), [], "--series store,item"),
    "one of two": (stores(), ["--series", "item"], "--series item,store"),
    "times ignored": (stores(), ["--time", ""], "--series store,item"),
    "no times": ([["k", "y"], *([k, i] for k in "ab" for i in range(9))], [], "--series k"),
    "no times, codes": ([["k", "y"], *([k, i] for k in (4, 7) for i in range(9))], [], "--series k"),
    "steps": (
        [["t", "the k", "y"], *([t, k, 1] for k in "ab" for t in range(9))],
        [],
        "--series 'the k'",
    ),
    "one after the other": (
        [["date", "shop", "y"], *([d, "ab"[i > 8], i] for i, d in enumerate(days(20)))],
        [],
        "--series shop",
    ),
    "never at one moment": (two_loggers(), [], "--series room"),
}


@pytest.mark.parametrize("case", HIDDEN)
def test_series_are_never_joined(case, tmp_path):
    rows, flags, advice = HIDDEN[case]
    assert f"so pass {advice}" in refusal(*training(tmp_path, rows, *flags))


def test_the_user_may_say_that_the_rows_are_one_series(tmp_path):
    learn(tmp_path, HIDDEN["no times"][0], "--series", "")
    assert predictions(tmp_path / "model", tmp_path / "data.csv")[0]["row"] == "19"


@pytest.mark.parametrize("copies", [1, 30])
def test_rows_that_are_there_twice_get_no_advice_of_a_flag(copies, tmp_path):
    pick = random.Random(0)
    times = days(30) + days(copies)
    rows = [["date", "visits", "y"], *([day, pick.randint(1, 500), 1] for day in times)]
    message = refusal(*training(tmp_path, rows))
    assert "is also the time on line 2" in message and " --" not in message


def test_the_recurrent_model_takes_one_series(tmp_path):
    message = refusal(*training(tmp_path, long_rows(), *LONG, "--cell", "gru"), status=2)
    assert "holds 3 series" in message


def promotions(spell):
    """Sales are 50 higher on the days of a promotion. The last three rows lie ahead."""
    pick = random.Random(0)
    flags = [pick.random() < 0.3 for _ in range(197)] + [False, True, False]
    return [
        ["date", "promo", "y"],
        *(
            [day, spell(flag), 100 + 50 * flag + pick.randint(-2, 2) if i < 197 else ""]
            for i, (day, flag) in enumerate(zip(days(200), flags, strict=True))
        ),
    ]


KNOWN = {
    "numbers": (int, "promo"),
    "yes and no": (lambda flag: "Yes" if flag else "no", "promo"),
    "true and false": (bool, "promo"),
    "a mark": (lambda flag: 1 if flag else "", "promo=1"),
    "a name": (lambda flag: "Spring sale" if flag else "", "promo=spring sale"),
}


def test_known_inputs_are_read_ahead_in_any_spelling(tmp_path):
    def run(form):
        spell, column = KNOWN[form]
        folder = tmp_path / form
        assert ", line " not in learn(folder, promotions(spell), "--known", "promo").stderr
        assert description(folder / "model")["columns"] == ["y", column]
        return predictions(folder / "model", folder / "data.csv")

    expected = run("numbers")
    assert expected[0]["date"] == str(days(200)[197])
    assert all(run(form) == expected for form in list(KNOWN)[1:])

    rows = promotions(KNOWN["a name"][0])
    rows[-2][1] = "Flood"
    done = gyre("predict", tmp_path / "a name" / "model", save(tmp_path / "new", rows))
    assert 'line 200, column 2 ("promo"): the model has not learned of this value' in done.stderr
    assert done.stdout != gyre("predict", *(tmp_path / "a name" / f for f in ("model", "data.csv"))).stdout


def test_a_series_gets_no_forecast_for_a_day_on_which_it_alone_is_closed(tmp_path):
    rows = [[d, s, 9 + i % 3] for i, d in enumerate(days(61)) for s in "ab" if s == "a" or i % 7 < 6]
    learn(tmp_path, [["date", "s", "y"], *rows], "--series", "s")
    found = by_series(predictions(tmp_path / "model", tmp_path / "data.csv"), "s")
    weekdays = {s: [date.fromisoformat(row["date"]).weekday() for row in found[s]] for s in "ab"}
    assert weekdays["a"] == [5, 6, 0] and weekdays["b"][:2] == [5, 0]


def test_weekly_series_keep_their_own_weekdays(tmp_path):
    rows = [[d + timedelta(k), k, i % 4] for i, d in enumerate(days(140)[::7]) for k in (0, 4)]
    learn(tmp_path, [["date", "s", "y"], *rows], "--series", "s")
    for row in predictions(tmp_path / "model", tmp_path / "data.csv"):
        assert date.fromisoformat(row["date"]).weekday() == int(row["s"])


def test_a_series_at_a_longer_step_is_named(tmp_path):
    rows = [*([d, "a", d.day] for d in days(90)), *([month(i), "b", i] for i in range(40, 50))]
    said = learn(tmp_path, [["date", "s", "y"], *rows], "--series", "s").stderr
    assert 'line 92, column 1 ("date"): "2023-05-01" begins a series with a longer step' in said


def test_a_title_may_be_the_name_of_values_under_months(tmp_path):
    rows = [[year, *(year % 7 + i for i in range(12))] for year in range(2019, 2024)]
    learn(tmp_path, [["Sales"], [], ["Year", *month_abbr[1:]], *rows], "--target", "sales")
    assert predictions(tmp_path / "model", tmp_path / "data.csv")[0]["date"] == "2024-01"
