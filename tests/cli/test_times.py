"""Dates and times are read as people write them, and forecasts continue them."""

import random
from datetime import date, datetime, timedelta, timezone

import pytest
from running import forecast, gyre, predictions, refusal, respelled, sales, save, trained, with_cell


@pytest.fixture(scope="module")
def forecaster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("forecaster")
    trained(forecast, folder, sales())
    return folder / "model"


def test_the_order_of_dates_is_remembered_for_files_that_fit_it(tmp_path):
    def hourly(start, spelling):
        rows = sales(24)
        for hour, row in enumerate(rows[1:]):
            row[0] = (start + timedelta(hours=hour)).strftime(f"{spelling} %H:%M")
        return save(tmp_path / "data.csv", rows)

    def next_day(path, *flags):
        return predictions(tmp_path / "m", path, *flags)[0]["date"][:10]

    doubtful = hourly(datetime(2024, 3, 4), "%m/%d/%Y")
    assert "cannot be told apart" in refusal(*forecast(doubtful, tmp_path / "m"))
    gyre(*forecast(doubtful, tmp_path / "m", "--steps", 1, "--dates", "mdy"))
    assert next_day(doubtful) == "2024-03-05"
    assert next_day(doubtful, "--dates", "dmy") == "2024-04-04"
    assert next_day(hourly(datetime(2024, 3, 14), "%d/%m/%Y")) == "2024-03-15"


@pytest.mark.parametrize(
    "spelling",
    [
        "%d/%m/%Y",
        "%m/%d/%Y",
        "%d.%m.%y",
        "%Y/%m/%d",
        "%d %b %Y",
        "%B %d, %Y",
        "%d-%b-%y",
        "%Y%m%d",
        "%a, %d %B %Y",
        "%Y年%m月%d日",
        "%Y-%m-%dT00:00:00.000",
        "%m/%d/%Y 12:00 AM",
    ],
)
def test_dates(spelling, forecaster, tmp_path):
    rows = respelled(sales(), 0, lambda day: day.strftime(spelling))
    got = predictions(forecaster, save(tmp_path / "a", [rows[0], *rows[:0:-1]]))
    assert got == predictions(forecaster, save(tmp_path / "b", sales()))
    assert [row["date"] for row in got] == ["2024-04-30", "2024-05-01", "2024-05-02"]


def month(i):
    return date(2020 + i // 12, i % 12 + 1, 1)


def hour(i):
    return datetime(2024, 3, 30, tzinfo=timezone.utc) + timedelta(hours=i)


AXES = {
    "months": (lambda i: f"{month(i):%b %Y}", ["2023-05", "2023-06", "2023-07"]),
    "months, day first": (
        lambda i: f"{month(i):%d/%m/%Y}",
        ["2023-05-01", "2023-06-01", "2023-07-01"],
    ),
    "months as numbers": (lambda i: f"{month(i):%Y%m}", ["2023-05", "2023-06", "2023-07"]),
    "months as decimals": (
        lambda i: f"{month(i):%Y.%m}",
        ["2023-05", "2023-06", "2023-07"],
    ),
    "short years": (lambda i: f"{month(i):%b-%y}", ["2023-05", "2023-06", "2023-07"]),
    "month ends": (
        lambda i: month(i + 9) - timedelta(1),
        ["2024-01-31", "2024-02-29", "2024-03-31"],
    ),
    "quarters": (
        lambda i: f"{2000 + i // 4}Q{i % 4 + 1}",
        ["2010-01-01", "2010-04-01", "2010-07-01"],
    ),
    "weeks": (lambda i: f"2021-W{i + 1:02}", ["2021-10-11", "2021-10-18", "2021-10-25"]),
    "weekdays": (
        lambda i: date(2024, 1, 1) + timedelta(i // 5 * 7 + i % 5),
        ["2024-02-26", "2024-02-27", "2024-02-28"],
    ),
    "years": (lambda i: 1900 + i, ["1940", "1941", "1942"]),
    "summer time": (
        lambda i: hour(i).astimezone(timezone(timedelta(hours=1 + (i > 24)))).isoformat(),
        [f"2024-03-31 {h}:00:00Z" for h in (16, 17, 18)],
    ),
}


@pytest.mark.parametrize("axis", AXES)
def test_forecasts_continue_the_time_axis(axis, forecaster, tmp_path):
    time, expected = AXES[axis]
    rows = [sales()[0], *([time(i), *row[1:]] for i, row in enumerate(sales(40)[1:]))]
    done = gyre("predict", forecaster, save(tmp_path / "data", rows))
    assert [line.split(",")[0] for line in done.stdout.splitlines()[1:]] == expected
    assert "usual" not in done.stderr


def test_times_of_day_in_their_own_column(forecaster, tmp_path):
    rows = [
        [f"{hour(i):%Y-%m-%d}", f"{hour(i):%I:%M %p}", *row[1:]]
        for i, row in enumerate(sales(40)[1:])
    ]
    random.Random(0).shuffle(rows)
    path = save(tmp_path / "data", [["Date", "Time", "sales", "heat"], *rows])
    assert predictions(forecaster, path)[0]["Date"] == "2024-03-31 16:00:00"


def test_doubtful_dates_are_asked_about(tmp_path):
    rows = [sales()[0], *([f"{i + 1:02}/01/2024", *row[1:]] for i, row in enumerate(sales(12)[1:]))]
    path = save(tmp_path / "data.csv", rows)
    message = refusal(*forecast(path, tmp_path / "m"))
    assert 'data.csv, line 3, column 1 ("date")' in message and "--dates" in message
    gyre(*forecast(path, tmp_path / "m", "--steps", 1, "--dates", "mdy"))
    assert predictions(tmp_path / "m", path, "--dates", "mdy")[0]["date"] == "2025-01-01"
    assert predictions(tmp_path / "m", path, "--dates", "dmy")[0]["date"] == "2024-01-13"


def test_a_gap_in_time_is_named(forecaster, tmp_path):
    path = save(tmp_path / "data", sales()[:50] + sales()[53:])
    assert 'line 51, column 1 ("date"): the time since' in gyre("predict", forecaster, path).stderr


WRONG = {
    "no such day": (
        forecast,
        with_cell(sales(), 9, 0, "2023-02-29"),
        ', line 9, column 1 ("date"): "2023-02-29" is not a date',
    ),
    "no such day, but such a year": (
        forecast,
        with_cell(respelled(sales(), 0, lambda day: f"{day:%d.%m.%y}"), 61, 0, "30.02.24"),
        ', line 61, column 1 ("date"): "30.02.24" is not a date with the day first',
    ),
    "no year": (
        forecast,
        respelled(sales(), 0, lambda day: f"{day:%d-%b}"),
        ', line 92, column 1 ("date"): "31-Mar" may be a day without a year',
    ),
    "no century": (
        forecast,
        [["date", "sales"], *([f"{month(i - 660):%b-%y}", i] for i in range(60))],
        ', line 49, column 1 ("date"): "Dec-68" may be in either century',
    ),
    "time twice": (
        forecast,
        with_cell(sales(), 9, 0, "2024-01-01"),
        ', line 9, column 1 ("date"): "2024-01-01" is also the time on line 2',
    ),
    "few rows": (forecast, sales(6), ": has 6 rows, and training needs at least 11"),
}


@pytest.mark.parametrize("case", WRONG)
def test_a_wrong_file_is_refused_with_the_place_and_cause(case, tmp_path):
    train, content, expected = WRONG[case]
    assert f"data.csv{expected}" in refusal(
        *train(save(tmp_path / "data.csv", content), tmp_path / "m")
    )
    assert not (tmp_path / "m").exists()
