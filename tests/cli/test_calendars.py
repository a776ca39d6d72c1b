"""Forecasts fall on the calendar that the data keeps, and rows keep their place in the season."""

import random
from datetime import date, datetime, timedelta

import pytest
from running import description, gyre, predictions, refusal, save
from timed import clock, days, fingerprint, learn, month, next_times, table, training


def workday(day, direction):
    while day.weekday() > 4:
        day += timedelta(direction)
    return day


# The times, of which the last three are to be forecast, and the first season.
CALENDARS = {
    "closed on Sundays": ([d for d in days(44) if d.weekday() < 6], 6),
    "markets": ([d for d in days(44) if d.weekday() < 5], 5),
    "Tuesdays and Fridays": ([d for d in days(90) if d.weekday() in (1, 4)], 2),
    "opening hours": ([t for t in clock(514) if 9 <= t.hour < 17 and t.weekday() < 6], 8),
    "short Saturdays": (
        [t for t in clock(682) if 9 <= t.hour < (17, 12, 0)[max(t.weekday() - 4, 0)]],
        43,
    ),
    "every four weeks": (days(1000)[::28], 13),
    "weeks": (days(800)[4::7], 52),
    "twice a month": ([d for d in days(900) if 15 in (d.day, (d + timedelta(1)).day + 14)], 24),
    "month ends": ([month(i) - timedelta(1) for i in range(1, 52)], 12),
    "last workdays": ([workday(month(i) - timedelta(1), -1) for i in range(1, 53)], 12),
    "first workdays": ([workday(month(i), 1) for i in range(43)], 12),
    "third Fridays": ([d for d in days(1000) if d.weekday() == 4 and 15 <= d.day <= 21], 12),
    "quarter ends": ([month(i) - timedelta(1) for i in range(3, 90, 3)], 4),
    "summer months": ([month(i) for i in range(53) if 3 <= i % 12 <= 8], 6),
    "before 1900": (days(60, date(1899, 11, 4)), 7),
    "no leap day in 2100": (days(60, date(2100, 1, 2)), 7),
    "years": ([date(year, 7, 1) for year in range(2080, 2120)], None),
    "plain numbers": ([f"{i / 10:g}" for i in range(40)], None),
}


def first_season(folder):
    return next(iter(description(folder / "model")["facts"]["seasons"]), None)


@pytest.mark.parametrize("case", CALENDARS)
def test_forecasts_continue_the_calendar(case, tmp_path):
    times, season = CALENDARS[case]
    assert ", line " not in learn(tmp_path, table(times[:-3], "time")).stderr
    assert next_times(tmp_path) == [str(time) for time in times[-3:]]
    assert first_season(tmp_path) == season
    later = save(tmp_path / "later.csv", table(times[-5:-3], "time"))
    assert next_times(tmp_path, later) == [str(time) for time in times[-3:]]


def test_days_skip_the_months_that_are_closed(tmp_path):
    times = [d for d in days(1003, date(2021, 1, 1)) if 5 <= d.month <= 9]
    assert ", line " not in learn(tmp_path, table(times[:-1])).stderr
    found = next_times(tmp_path)
    assert found[0] == "2023-09-30" and not any(time.startswith("2023-10") for time in found)


def test_a_peak_stays_on_saturday_across_holidays_and_one_open_sunday(tmp_path):
    holidays, sunday = {date(2024, 5, 1), date(2024, 10, 3), date(2024, 10, 7)}, date(2024, 6, 2)
    times = [d for d in days(284) if (d.weekday() < 6 or d == sunday) and d not in holidays]
    rows = [["date", "y"], *([d, 100 + 200 * (d.weekday() == 5) + d.day % 3] for d in times)]
    words = training(tmp_path, rows)
    said = gyre(*words[: words.index("--steps")]).stderr
    assert '"2024-06-02" is a time at which there are hardly ever rows' in said
    assert said.count("the times between count as missing values, or with --gaps zero as zeros (and likewise in 2 more rows)") == 1
    found = predictions(tmp_path / "model", tmp_path / "data.csv")
    assert [(row["date"], round(float(row["y"]), -2)) for row in found] == [
        ("2024-10-11", 100),
        ("2024-10-12", 300),
        ("2024-10-14", 100),
    ]


def test_a_gap_is_the_same_as_missing_values(tmp_path):
    rows = table(days(40))
    learn(tmp_path / "a", rows[:20] + rows[23:])
    done = learn(tmp_path / "b", [*rows[:20], *([row[0], ""] for row in rows[20:23]), *rows[23:]])
    assert 'line 21, column 2 ("y"): the value is missing, so it is neither' in done.stderr
    assert fingerprint(tmp_path / "a" / "model") == fingerprint(tmp_path / "b" / "model")


def test_jitter_snaps_to_the_calendar(tmp_path):
    pick, times = random.Random(0), clock(60, minutes=10)
    learn(tmp_path / "a", table(times))
    learn(tmp_path / "b", table(t + timedelta(seconds=pick.randint(-20, 40)) for t in times))
    assert fingerprint(tmp_path / "a" / "model") == fingerprint(tmp_path / "b" / "model")
    assert next_times(tmp_path / "b")[0] == "2024-01-01 10:00:00"


def test_irregular_times_count_a_step_a_row(tmp_path):
    seconds = sorted(random.Random(0).sample(range(10**7), 60))
    times = [datetime(2024, 1, 1) + timedelta(seconds=s) for s in seconds]
    assert "the times are not evenly spaced" in learn(tmp_path, table(times)).stderr
    assert first_season(tmp_path) is None
    assert str(times[-1]) < next_times(tmp_path)[0] < str(times[-1] + timedelta(3))


@pytest.mark.parametrize("stray", [datetime(9024, 1, 1), datetime(1900, 1, 1)])
def test_a_stray_date_is_named(stray, tmp_path):
    message = refusal(*training(tmp_path, table([*clock(30, minutes=1), stray])))
    assert f'line 32, column 1 ("date"): "{stray}" lies far from all the other times' in message


def test_a_file_of_little_but_gaps_is_refused(tmp_path):
    rows = table(clock(30, minutes=1) + clock(30, minutes=1, start=datetime(2124, 1, 1)))
    assert 'line 32, column 1 ("date"): "2124-01-01 00:00:00" comes' in refusal(*training(tmp_path, rows))


def test_a_later_file_at_another_step_is_refused(tmp_path):
    learn(tmp_path, table(d for d in days(40) if d.weekday() < 5))
    for times, expected in [
        (days(70)[::7], "rows are 1 week apart, and the model was trained on rows that are 1 day"),
        (clock(30), "rows are 1 hour apart"),
        (map(month, range(3)), "rows are 1 month apart"),
        (range(9), "has numbers as its times"),
        (days(30)[5::7] + days(30)[6::7], "the data that the model was trained on has no rows"),
    ]:
        assert expected in refusal("predict", tmp_path / "model", save(tmp_path / "b", table(times)))
