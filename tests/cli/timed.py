"""Small files of time series, and the default forecaster trained on them for a step."""

from datetime import date, datetime, timedelta

from running import description, gyre, predictions, save


def days(count, start=date(2024, 1, 1)):
    """The default start is a Monday."""
    return [start + timedelta(i) for i in range(count)]


def clock(count, minutes=60, start=datetime(2024, 1, 1)):
    return [start + timedelta(minutes=minutes * i) for i in range(count)]


def month(i):
    return date(2020 + i // 12, i % 12 + 1, 1)


def table(times, *headings):
    """Each time is a cell, or a tuple with one for each heading."""
    cells = (time if isinstance(time, tuple) else (time,) for time in times)
    return [[*(headings or ["date"]), "y"], *([*c, 20 + i**3 % 10007 % 11] for i, c in enumerate(cells))]


def training(folder, rows, *flags):
    folder.mkdir(exist_ok=True)
    target = [] if "--target" in flags else ["--target", "y"]
    quick = ["--horizon", 3, "--steps", 1, "--threads", 1, "--loop", "eager"]
    path = save(folder / "data.csv", rows)
    return ["train", "forecast", path, "--out", folder / "model", *target, *quick, *flags]


def learn(folder, rows, *flags):
    return gyre(*training(folder, rows, *flags))


def fingerprint(model):
    return description(model)["data"]["fingerprint"]


def next_times(folder, path=None):
    rows = predictions(folder / "model", path or folder / "data.csv")
    return [next(iter(row.values())) for row in rows]
