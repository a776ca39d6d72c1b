"""Dates and times are read as people write them, and forecasts continue them."""

from datetime import date, datetime, timedelta, timezone

import pytest
from running import forecast, gyre, predictions, refusal, respelled, sales, save, trained, with_cell
from timed import clock, days, fingerprint, learn, month, next_times, table, training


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
def test_forecasts_continue_the_time_axis(axis, tmp_path):
    time, expected = AXES[axis]
    assert "the time since" not in learn(tmp_path, table(map(time, range(40)))).stderr
    assert next_times(tmp_path) == expected


HOURS = clock(40, start=datetime(2024, 3, 13, 1))
QUARTERS = clock(120, minutes=15, start=datetime(2024, 3, 13))
WEEKS = days(7 * 60)[::7]
MONTHS = [month(i) for i in range(40)]


def unix(time):
    return int(time.replace(tzinfo=timezone.utc).timestamp())


def serial(time):
    return f"{(time - datetime(1899, 12, 30)) / timedelta(1):.5f}"


def hour_ending(time):
    start = time - timedelta(hours=1)
    return start.date(), start.hour + 1


# The times, the headings, and the cells of a time.
FORMS = {
    "range": (HOURS, ["period"], lambda t: f"{t:%d.%m.%Y %H:%M} - {t + timedelta(hours=1):%d.%m.%Y %H:%M}"),
    "range like a zone": (HOURS, ["time"], lambda t: f"{t:%F %H}:00-{t.hour + 1:02}:00"),
    "range of days": (WEEKS, ["week"], lambda d: f"{d}/{d + timedelta(6)}"),
    "range in words": (WEEKS, ["week"], lambda d: f"{d:%m/%d/%Y} to {d + timedelta(6):%m/%d/%Y}"),
    "clock column": (HOURS, ["Date", "Time"], lambda t: (t.date(), f"{t:%I:%M %p}")),
    "named zone": (HOURS, ["time"], lambda t: f"{t:%F %H:%M} CET"),
    "hour alone": (HOURS, ["period"], lambda t: f"{t:%FT%H}"),
    "hours 1 to 24": (HOURS, ["Date", "Hour"], hour_ending),
    "hhmm": (QUARTERS, ["date", "hour"], lambda t: (t.date(), 100 * t.hour + t.minute)),
    "five columns": (QUARTERS, ["Year", "Month", "Day", "Hour", "Minute"], lambda t: t.timetuple()[:5]),
    "month names": (MONTHS, ["Jahr", "name"], lambda d: (d.year, f"{d:%B}")),
    "numbered periods": (MONTHS, ["Year", "Period"], lambda d: (d.year, f"M{d:%m}")),
    "quarters": ([month(3 * i) for i in range(40)], ["year", "qtr"], lambda d: (d.year, d.month // 3 + 1)),
    "weeks": (WEEKS, ["year", "week", "month"], lambda d: (*d.isocalendar()[:2], d.month)),
    "yyyyww": (WEEKS, ["week"], lambda d: f"{d:%G%V}"),
    "day of the year": (days(40, date(2024, 12, 9)), ["year", "doy"], lambda d: (d.year, f"{d:%j}")),
    "yyyymmdd": (days(40), ["station", "x"], lambda d: (7, f"{d:%Y%m%d}")),
    "yyyymmddhh": (HOURS, ["MESS_DATUM"], lambda t: f"{t:%Y%m%d%H}"),
    "serial days": (days(40), ["Order date"], lambda d: (d - date(1899, 12, 30)).days),
    "serial hours": (HOURS, ["time"], serial),
    "unix seconds": (HOURS, ["timestamp"], unix),
    "unix milliseconds": (HOURS, ["open_time"], lambda t: 1000 * unix(t)),
    "restated": (HOURS, ["no", "at", "h", "u"], lambda t: (HOURS.index(t), t, t.hour, unix(t))),
}


@pytest.mark.parametrize("form", FORMS)
def test_times_in_any_form_give_the_series_of_plain_ones(form, tmp_path):
    times, headings, cells = FORMS[form]
    rows = table(map(cells, times), *headings)
    learn(tmp_path / "a", [rows[0], *rows[:0:-1]])
    learn(tmp_path / "b", table(times))
    assert fingerprint(tmp_path / "a" / "model") == fingerprint(tmp_path / "b" / "model")
    for found, plain in zip(next_times(tmp_path / "a"), next_times(tmp_path / "b"), strict=True):
        assert found.removesuffix("Z") in (plain, plain.removesuffix("-01"))


def test_the_columns_of_a_time_can_be_named(tmp_path):
    rows = table(((d.year, d.month) for d in MONTHS), "a", "b")
    learn(tmp_path, rows, "--time", "a,b")
    assert next_times(tmp_path)[0] == "2023-05"
    rows[0][0] = "year"
    assert "part of the time, --time year,b" in refusal(*training(tmp_path / "b", rows))


def test_a_range_of_years_counts_as_the_first(tmp_path):
    learn(tmp_path, table((f"{y}/{(y + 1) % 100:02}" for y in range(1980, 2013)), "season"))
    assert next_times(tmp_path)[0] == "2013"


def in_berlin(times):
    """Takes UTC in 2023."""
    summer = datetime(2023, 3, 26, 1), datetime(2023, 10, 29, 1)
    for time in times:
        zone = timezone(timedelta(hours=1 + (summer[0] <= time < summer[1])))
        yield time.replace(tzinfo=timezone.utc).astimezone(zone)


@pytest.mark.parametrize("minutes", [60, 15])
@pytest.mark.parametrize("start", [datetime(2023, 10, 28), datetime(2023, 3, 25)])
def test_clocks_may_change_in_either_order_of_rows(start, minutes, tmp_path):
    *times, following = in_berlin(clock(40 * 60 // minutes, minutes, start))
    rows = table(time.replace(tzinfo=None) for time in times)
    files = {"oldest first": rows, "newest first": [rows[0], *rows[:0:-1]], "offsets": table(times)}
    for flags in [], ["--cell", "gru"]:
        folders = [tmp_path / f"{name}{len(flags)}" for name in files]
        for folder, content in zip(folders, files.values(), strict=True):
            assert 'warning: ' + str(folder) not in learn(folder, content, *flags).stderr
        assert len({fingerprint(folder / "model") for folder in folders}) == 1
        assert next_times(folders[1])[0] == f"{following:%F %T}"
        assert next_times(folders[2])[0] == f"{following.astimezone(timezone.utc):%F %T}Z"


def test_an_hour_twice_on_another_day_is_an_error(tmp_path):
    assert "is also the time on line 3" in refusal(*training(tmp_path, table([*HOURS, HOURS[1]])))


def test_rows_keep_their_pace_on_the_local_clock_or_in_utc(tmp_path):
    midnights = [f"{d}T00:00+0{1 + (d.month == 10 and d.day < 30)}:00" for d in days(40, date(2023, 10, 1))]
    learn(tmp_path / "a", table(midnights))
    assert next_times(tmp_path / "a") == ["2023-11-10", "2023-11-11", "2023-11-12"]
    learn(tmp_path / "b", table(in_berlin(clock(40, 120, datetime(2023, 10, 28)))))
    assert next_times(tmp_path / "b")[0] == "2023-10-31 08:00:00Z"


def test_ignored_times_that_fall_get_a_warning(tmp_path):
    said = learn(tmp_path, table(HOURS[::-1]), "--time", "").stderr
    assert 'line 41, column 1 ("date"): "2024-03-13 01:00:00" is older than the time on line 2' in said
    assert "older" not in learn(tmp_path / "b", table(HOURS), "--time", "").stderr


def test_doubtful_dates_are_asked_about(tmp_path):
    rows = [sales()[0], *([f"{i + 1:02}/01/2024", *row[1:]] for i, row in enumerate(sales(12)[1:]))]
    path = save(tmp_path / "data.csv", rows)
    message = refusal(*forecast(path, tmp_path / "m"))
    assert 'data.csv, line 3, column 1 ("date")' in message and "--dates" in message
    gyre(*forecast(path, tmp_path / "m", "--steps", 1, "--dates", "mdy"))
    assert predictions(tmp_path / "m", path, "--dates", "mdy")[0]["date"] == "2025-01-01"
    gyre(*forecast(path, tmp_path / "n", "--steps", 1, "--dates", "dmy"))
    assert predictions(tmp_path / "n", path)[0]["date"] == "2024-01-13"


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
    "few rows": (forecast, sales(3), ": the longest series has 3 rows, and training needs at least"),
}


@pytest.mark.parametrize("case", WRONG)
def test_a_wrong_file_is_refused_with_the_place_and_cause(case, tmp_path):
    train, content, expected = WRONG[case]
    assert f"data.csv{expected}" in refusal(
        *train(save(tmp_path / "data.csv", content), tmp_path / "m")
    )
    assert not (tmp_path / "m").exists()
