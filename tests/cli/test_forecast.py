"""The default forecasters, against NumPy and against series whose future is known."""

import re
from datetime import date, timedelta

import numpy as np
import pytest
from exported import printed_by
from running import description, gyre, predictions, refusal, results, save
from safetensors.numpy import load_file
from timed import clock, days, month

MODELS = ["net", "smoother"]
WEEK = np.array([0, 5, 10, 5, 20, 60, -30])  # from Monday on


def training(path, out, horizon, *flags):
    target = [] if "--target" in flags else ["--target", "y"]
    words = ["train", "forecast", path, "--out", out, "--horizon", horizon]
    return [*words, *target, "--threads", 1, *flags]


def one(times, values):
    return [["date", "y"], *zip(times, np.round(values, 4))]


def many(values):
    """Monthly series from the rows of an array."""
    cells = ([f"s{i}", month(t), v] for (i, t), v in np.ndenumerate(values))
    return [["shop", "date", "y"], *cells]


def seasonal(count, length, seed=0):
    """Each has its own size, drift and season, and noise of 2% of that size."""
    draw = np.random.default_rng(seed)
    t = np.arange(length)
    pattern = draw.normal(0, 0.15, (count, 12))[:, t % 12]
    shape = 1 + draw.uniform(0, 0.01, (count, 1)) * t + pattern
    size = 10 ** draw.uniform(0, 5, (count, 1))
    return np.round(size * (shape + draw.normal(0, 0.02, shape.shape)), 4)


def column(rows, name="y"):
    return np.array([float(row[name]) for row in rows])


def forecast_of(folder, rows, horizon, *flags):
    path = save(folder / "data", rows)
    gyre(*training(path, folder / "m", horizon, *flags))
    return predictions(folder / "m", path)


def mase(guess, truth, past):
    return (abs(guess - truth).mean(1) / abs(past[:, 12:] - past[:, :-12]).mean(1)).mean()


# ---- Many series


@pytest.fixture(scope="module")
def shops(tmp_path_factory):
    """The model has seen 60 months of 66."""
    folder, values = tmp_path_factory.mktemp("shops"), seasonal(150, 66)
    path = save(folder / "data", many(values[:, :60]))
    save(folder / "later", many(values))
    return folder, values, results(*training(path, folder / "m", 6, "--series", "shop"))


def test_one_model_forecasts_series_of_any_size(shops):
    folder, values, _ = shops
    rows = predictions(folder / "m", folder / "data")
    assert [*rows[0]] == ["date", "ahead", "y", "lower", "upper", "shop"]
    assert [(row["shop"], row["date"], row["ahead"]) for row in rows] == [
        (f"s{i}", str(month(60 + t)), str(t + 1)) for i in range(150) for t in range(6)
    ]
    past, truth = values[:, :60], values[:, 60:]
    assert mase(column(rows).reshape(-1, 6), truth, past) < 0.5 * mase(past[:, 48:54], truth, past)


@pytest.mark.parametrize("level", [50, 80, 95])
def test_intervals_hold_their_share_of_new_values(level, shops):
    folder, values, _ = shops
    rows, truth = predictions(folder / "m", folder / "data", "--level", level), values[:, 60:].flat
    inside = (column(rows, "lower") <= truth) & (truth <= column(rows, "upper"))
    assert 100 * inside.mean() == pytest.approx(level, abs=6)


def test_eval_scores_the_new_rows_as_numpy_does(shops):
    folder, values, _ = shops
    rows, past, truth = predictions(folder / "m", folder / "data"), values[:, :60], values[:, 60:]
    guess, lower, upper = (column(rows, name).reshape(-1, 6) for name in ("y", "lower", "upper"))
    found = results("eval", folder / "m", folder / "later")
    assert found["examples"] == 150
    for prefix, own in ("", guess), ("seasonal_naive_", past[:, 48:54]), ("baseline_", past[:, 59:]):
        assert found[prefix + "mae"] == pytest.approx(abs(own - truth).mean(), rel=1e-3)
        assert found[prefix + "mse"] == pytest.approx(((own - truth) ** 2).mean(), rel=1e-3)
    assert found["mase"] == pytest.approx(mase(guess, truth, past), rel=1e-3)
    assert found["seasonal_naive_mase"] == pytest.approx(mase(past[:, 48:54], truth, past))
    assert found["coverage"] == pytest.approx(((lower <= truth) & (truth <= upper)).mean(), abs=3e-3)


def test_eval_of_the_training_file_scores_only_its_held_out_rows(shops):
    folder, _, trained = shops
    again = results("eval", folder / "m", folder / "data")
    assert again["examples"] == trained["examples"] == 150 * (12 - 6 + 1)
    assert again["mase"] == pytest.approx(trained["mase"])


def test_a_backtest_begins_at_a_date_but_never_among_rows_that_were_trained_on(shops, tmp_path):
    folder, values, _ = shops
    words = ["eval", folder / "m", folder / "later", "--from"]
    assert results(*words, month(55))["examples"] == 150 * 6
    assert results(*words, month(10))["examples"] == 150 * 13
    assert "were trained on, and are not scored" in gyre(*words, month(10)).stderr
    early = save(tmp_path / "early", many(values[:, :40]))
    assert "no rows that the model has not been trained on" in refusal("eval", folder / "m", early)


def test_trained_rows_are_known_under_another_name(shops, tmp_path):
    folder, values, _ = shops
    capitals = [[row[0].upper(), *row[1:]] for row in many(values[:5, :60])]
    nameless = one(map(month, range(20, 60)), values[3, 20:60])
    assert results("eval", folder / "m", save(tmp_path / "a", capitals))["examples"] == 5 * 7
    assert results("eval", folder / "m", save(tmp_path / "b", nameless))["examples"] == 7


def test_trained_rows_are_known_without_dates(tmp_path):
    rows = [["y"], *zip(np.random.default_rng(0).normal(size=110).round(3))]
    gyre(*training(save(tmp_path / "data", rows[:101]), tmp_path / "m", 1))
    tail = save(tmp_path / "tail", rows[:1] + rows[31:])
    assert results("eval", tmp_path / "m", tail)["examples"] == 10


def test_the_level_of_training_is_kept(tmp_path):
    kept = forecast_of(tmp_path, many(seasonal(1, 40)), 3, "--level", 95)
    words = [tmp_path / "m", tmp_path / "data", "--level"]
    assert kept == predictions(*words, 95) != predictions(*words, 80)


def test_a_new_series_of_any_length_gets_a_forecast(shops, tmp_path):
    values = seasonal(1, 46, seed=1)[0]
    rows = [["shop", "date", "y"], ["tiny", month(3), 50], ["flat", month(2), 7]]
    rows += [["flat", month(3), 7], *(["new", month(t), values[t]] for t in range(40))]
    guess = column(predictions(shops[0] / "m", save(tmp_path / "new", rows))).reshape(3, 6)
    assert guess[0] == pytest.approx(50, rel=0.3)
    assert guess[1] == pytest.approx(7, rel=1e-3)
    assert guess[2] == pytest.approx(values[40:], rel=0.08)


def test_a_wide_file_gives_the_forecasts_of_a_long_one(shops, tmp_path):
    folder, values, _ = shops
    wide = [["date", "s0", "s1"], *([month(t), *values[:2, t]] for t in range(60))]
    rows = predictions(folder / "m", save(tmp_path / "wide", wide), "--target", "*")
    expected = column(predictions(folder / "m", folder / "data")[:12])
    assert [float([*row.values()][2]) for row in rows] == pytest.approx(expected, rel=1e-4)


def test_the_report_opens_with_the_forecast_and_its_band(shops):
    page = (shops[0] / "m/report.html").read_text("utf-8")
    chart = re.search("<svg.*?</svg>", page, re.DOTALL)
    assert chart.end() < page.index("<table") and "history" in page[: chart.start()] and "<polygon" in chart[0]


# ---- What is learned from which rows


def test_the_forecast_learns_from_the_held_out_rows_and_the_figures_do_not(tmp_path):
    """A fair adds 30 to sales. Most shops had their first in their last row, and the others have
    theirs next."""
    draw, rows = np.random.default_rng(0), [["shop", "date", "y", "fair"]]
    for shop in range(200):
        fair = np.arange(21) == (19 if shop < 190 else 20)
        values = [*(100 + draw.normal(0, 5, 21) + 30 * fair)[:20], ""]
        rows += zip([shop] * 21, days(21), values, fair * 1)
    path, flags = save(tmp_path / "data", rows), ["--series", "shop", "--known", "fair"]
    found = results(*training(path, tmp_path / "m", 1, *flags, "--holdout", 0.05))
    assert found["examples"] == 200 and found["mae"] > 0.9 * 30
    assert column(predictions(tmp_path / "m", path))[190:].mean() > 115


def test_only_the_final_smoother_learns_from_the_held_out_rows(tmp_path):
    values = seasonal(1, 60)[0]
    for name, content in ("a", values), ("b", [*values[:48], *values[:47:-1]]):
        path = save(tmp_path / "data", one(map(month, range(60)), content))
        gyre(*training(path, tmp_path / name, 3))
        assert description(tmp_path / name)["options"]["model"] == "smoother"
    a, b = (load_file(tmp_path / name / "weights.safetensors")["model/smoother"] for name in "ab")
    witness, final = abs(a - b).reshape(2, -1).max(1)
    assert witness < final / 20  # The copies share only the factor by which gradients are clipped.


# ---- Seasons and calendars


@pytest.mark.parametrize("model", MODELS)
def test_a_shop_that_is_closed_on_sundays_keeps_its_peak_on_saturday(model, tmp_path):
    holidays = {date(2024, 2, 14), date(2024, 3, 29), date(2024, 4, 1), date(2024, 4, 17)}
    times = [day for day in days(110) if day.weekday() < 6 and day not in holidays]
    noise = np.random.default_rng(0).normal(0, 1, len(times))
    values = [100 + WEEK[day.weekday()] for day in times] + noise
    rows = forecast_of(tmp_path, one(times, values), 8, "--model", model)
    ahead = [day for day in days(10, times[-1] + timedelta(1)) if day.weekday() < 6]
    assert [row["date"] for row in rows] == [*map(str, ahead)]
    assert column(rows) == pytest.approx([100 + WEEK[day.weekday()] for day in ahead], abs=5)


def test_hourly_data_has_a_day_and_a_week(tmp_path):
    t = np.arange(24 * 7 * 8 + 24 * 5 + 48)  # The last 48 hours are a weekend.
    signal = 100 + 20 * np.sin(2 * np.pi * t / 24) * np.where(t // 24 % 7 < 5, 1, -0.5)
    values = signal + np.random.default_rng(0).normal(0, 1, len(t))
    rows = forecast_of(tmp_path, one(clock(len(t) - 48), values), 48)
    assert abs(column(rows) - signal[-48:]).mean() < 2


@pytest.mark.parametrize("horizon", [48, 168, 336])
@pytest.mark.parametrize("shape", ["weekend", "waves"])
def test_four_weeks_of_hours_do_as_well_as_repeating_the_last(shape, horizon, tmp_path):
    t = np.arange(672 + horizon)
    day = 20 * np.sin(2 * np.pi * t / 24)
    week = {"weekend": -1.5 * day * (t // 24 % 7 >= 5), "waves": 15 * np.sin(2 * np.pi * t / 168)}
    values = 100 + day + week[shape] + np.random.default_rng(7).normal(0, 0.5, len(t))
    path = save(tmp_path / "data", one(clock(672), values))
    found = results(*training(path, tmp_path / "m", horizon))
    assert found["mae"] < 1.05 * found["seasonal_naive_mae"]
    guess, repeated = column(predictions(tmp_path / "m", path)), np.resize(values[504:672], horizon)
    assert abs(guess - values[672:]).mean() < abs(repeated - values[672:]).mean()


def test_daily_data_has_a_week_and_a_year(tmp_path):
    t = np.arange(365 * 4 + 60)
    signal = 300 + WEEK[t % 7] + 100 * np.sin(2 * np.pi * t / 365.25)
    values = signal + np.random.default_rng(0).normal(0, 3, len(t))
    rows = forecast_of(tmp_path, one(days(len(t) - 60), values), 60)
    assert abs(column(rows) - signal[-60:]).mean() < 8  # Without the year, it would be 45.


@pytest.mark.parametrize(("period", "length"), [(7, 100), (30, 401), (50, 1000)])
def test_a_cycle_is_found_without_dates(period, length, tmp_path):
    signal = 100 + 50 * np.sin(2 * np.pi * np.arange(length + 20) / period) ** 3
    values = signal[:length] + np.random.default_rng(0).normal(0, 2, length)
    rows = forecast_of(tmp_path, [["y"], *zip(values)], 20)
    assert description(tmp_path / "m")["facts"]["seasons"] == [period]
    assert abs(column(rows) - signal[length:]).mean() < 2


def test_a_random_walk_has_no_cycle(tmp_path):
    values = np.random.default_rng(0).normal(0.1, 1, 600).cumsum()
    forecast_of(tmp_path, [["y"], *zip(values)], 5, "--steps", 1)
    assert description(tmp_path / "m")["facts"]["seasons"] == []


def test_the_seasonal_baseline_repeats_the_best_season(tmp_path):
    t = np.arange(168 * 5)
    values = np.round(100 - 30 * (t // 24 % 7 >= 5) + np.random.default_rng(0).normal(size=840), 4)
    path = save(tmp_path / "data", one(clock(840), values))
    found = results(*training(path, tmp_path / "m", 1, "--steps", 1))
    assert found["seasonal_naive_mae"] == pytest.approx(abs(values[672:] - values[504:672]).mean())


def test_a_season_that_does_not_fit_gets_a_warning(tmp_path):
    path = save(tmp_path / "data", many(seasonal(2, 12)))
    said = gyre(*training(path, tmp_path / "m", 3, "--series", "shop", "--quiet")).stderr
    assert "a season of 12 rows needs a series of at least 14" in said


def test_two_cycles_are_enough_for_intervals(tmp_path):
    draw = np.random.default_rng(0)
    values = draw.uniform(50, 150, (100, 12))[:, np.arange(36) % 12] + draw.normal(0, 5, (100, 36))
    rows, truth = forecast_of(tmp_path, many(values[:, :24]), 12, "--series", "shop"), values[:, 24:]
    inside = (column(rows, "lower") <= truth.flat) & (truth.flat <= column(rows, "upper"))
    assert inside.mean() == pytest.approx(0.8, abs=0.1)


def test_last_month_s_spike_is_a_shock_in_years_of_daily_data(tmp_path):
    signal = 100 + WEEK[np.arange(1114) % 7]
    values = signal + np.random.default_rng(0).normal(0, 3, 1114)
    values[1080] *= 30
    rows = forecast_of(tmp_path, one(days(1100), values), 14)
    assert abs(column(rows) - signal[1100:]).mean() < 3
    assert (column(rows, "upper") - column(rows, "lower")).mean() < 15


def test_a_weekly_peak_and_a_yearly_feast_are_no_shocks(tmp_path):
    times = days(365 * 3 + 200, date(2020, 6, 7))  # It has no leap day.
    signal = np.array([100 + 80 * (t.weekday() == 5) + 200 * (f"{t:%m%d}" == "1220") for t in times])
    values = signal + np.random.default_rng(0).normal(0, 2, len(times))
    rows = forecast_of(tmp_path, one(times[:-7], values), 7)
    assert signal[-7:].max() == 300 and column(rows) == pytest.approx(signal[-7:], rel=0.3)


@pytest.mark.parametrize(
    ("last", "horizon", "open_days"),
    [
        (date(2024, 12, 18), 14, 7),  # A leap day lies between the feast and all earlier ones,
        (date(2025, 12, 18), 14, 7),  # or between two earlier ones,
        (date(2024, 12, 24), 3, 7),  # or the last one was 366 days before the first row ahead,
        (date(2023, 12, 18), 380, 7),  # or the leap day lies between two that are forecast.
        (date(2020, 12, 18), 10, 6),  # Other dates are closed in each year.
        (date(2020, 12, 18), 10, 5),
    ],
)
def test_a_feast_keeps_its_date_and_a_peak_its_weekday(last, horizon, open_days, tmp_path):
    times = [t for t in days(2000, last - timedelta(1599)) if t.weekday() < open_days]
    past = sum(t <= last for t in times)
    usual = np.array([100 + WEEK[t.weekday()] for t in times])
    is_feast = np.array([f"{t:%m%d}" == "1225" for t in times])
    values = usual + 200 * is_feast + np.random.default_rng(0).normal(0, 2, len(times))
    rows = forecast_of(tmp_path, one(times[:past], values), horizon)
    extra, is_feast = column(rows) - usual[past:][:horizon], is_feast[past:][:horizon]
    assert extra[is_feast].min() > 120 and abs(extra[~is_feast]).max() < 15


@pytest.mark.parametrize("factor", [0, 0.002])
@pytest.mark.parametrize("months", [12, 14, 24])
def test_an_outage_that_goes_on_gives_no_wild_forecast(months, factor, shops, tmp_path):
    values = seasonal(20, 72, seed=1)
    values[:, -months:] *= factor
    rows = predictions(shops[0] / "m", save(tmp_path / "data", many(values)), "--real", 0)
    assert (column(rows).reshape(20, -1).max(1) <= values.max(1)).all()


@pytest.mark.parametrize("count", [2, 100])
def test_a_past_lockdown_is_neither_repeated_nor_feared(count, tmp_path):
    values = seasonal(count, 108)
    past, truth, found = values[:, :96], values[:, 96:], {}
    dip = np.concatenate([np.ones(62), np.linspace(0.2, 0.6, 10), np.ones(24)])
    for name, factor in ("calm", 1), ("shaken", dip):
        (tmp_path / name).mkdir()
        rows = forecast_of(tmp_path / name, many(past * factor), 12, "--series", "shop")
        width = (column(rows, "upper") - column(rows, "lower")) / truth.flat
        found[name] = np.array([mase(column(rows).reshape(-1, 12), truth, past), width.mean()])
    assert (found["shaken"] < [1.25, 2] * found["calm"]).all()


# ---- Inputs that are known ahead


@pytest.mark.parametrize(("model", "length"), [("net", 500), ("smoother", 100)])
def test_a_known_promotion_lifts_its_day(model, length, tmp_path):
    draw, t = np.random.default_rng(0), np.arange(length + 7)
    promo = [*(draw.random(length) < 0.15), False, True, False, False, True, False, False]
    signal = 100 + WEEK[t % 7] + 40 * np.array(promo)
    values = [*(signal + draw.normal(0, 2, len(t)))[:length], *[""] * 7]
    rows = [["date", "y", "promo"], *zip(days(len(t)), values, np.where(promo, "yes", "no"))]
    found = forecast_of(tmp_path, rows, 7, "--known", "promo")
    assert description(tmp_path / "m")["options"]["model"] == model
    assert column(found) == pytest.approx(signal[length:], abs=6)
    message = refusal("predict", tmp_path / "m", save(tmp_path / "short", rows[:-2]))
    assert '"promo"' in message and str(rows[-2][0]) in message


def test_a_price_counts_for_a_cheap_item_as_for_a_dear_one(tmp_path):
    draw, rows, truth = np.random.default_rng(0), [["item", "date", "y", "price"]], []
    for item in range(20):
        cut = draw.choice([0, 0, 0.3], 107)
        signal = 100 + 200 * cut
        values = [*(signal + draw.normal(0, 2, 107))[:100], *[""] * 7]
        rows += zip([item] * 107, days(107), values, (2, 500)[item % 2] * (1 - cut))
        truth.append(signal[100:])
    found = forecast_of(tmp_path, rows, 7, "--series", "item", "--known", "price")
    assert column(found) == pytest.approx(np.ravel(truth), abs=8)


@pytest.mark.parametrize("model", MODELS)
def test_a_day_that_is_known_to_be_shut_sells_nothing(model, tmp_path):
    draw, is_open = np.random.default_rng(0), np.arange(97) % 13 != 1
    values = [*((100 + WEEK[np.arange(97) % 7] + draw.normal(0, 3, 97)) * is_open)[:90], *[""] * 7]
    rows = [["date", "y", "open"], *zip(days(97), values, is_open * 1)]
    found = forecast_of(tmp_path, rows, 7, "--known", "open", "--model", model)
    assert not is_open[90:].all() and np.array_equal(column(found, "upper") > 0, is_open[90:])


def test_a_series_that_has_ended_does_not_block_the_others(tmp_path):
    rows = [["item", "date", "y", "promo"]]
    for item, length in ("old", 30), ("new", 63):
        rows += ([item, day, 9 + i % 7, i % 3] for i, day in enumerate(days(length)))
    for row in rows[-3:]:
        row[2] = ""
    found = forecast_of(tmp_path, rows, 3, "--series", "item", "--known", "promo")
    assert [row["item"] for row in found] == ["new"] * 3
    assert '"old", ended' in gyre("predict", tmp_path / "m", tmp_path / "data").stderr


def test_a_log_of_sales_has_zeros_for_its_gaps(tmp_path):
    sold = np.random.default_rng(0).poisson([[3], [0.3], [0.1]], (3, 100))
    table = [["item", "date", "y"], *([i, days(100)[t], n] for (i, t), n in np.ndenumerate(sold))]
    log = save(tmp_path / "log", [row for row in table if row[2] != 0])
    words = training(log, tmp_path / "m", 2, "--series", "item")
    assert "--gaps zero" in refusal(*words, status=2)
    gyre(*words, "--gaps", "zero")
    rows = predictions(tmp_path / "m", log)
    assert [row["date"] for row in rows] == [*map(str, days(102)[100:])] * 3
    assert column(rows) == pytest.approx([3, 3, 0, 0, 0, 0], abs=0.8)


# ---- Scales and signs


@pytest.mark.parametrize("model", MODELS)
def test_only_a_series_that_has_been_negative_may_be_again(model, tmp_path):
    draw = np.random.default_rng(0)
    values = np.stack([draw.poisson(0.7, 60), draw.normal(0.3, 1, 60)])
    rows = forecast_of(tmp_path, many(values), 6, "--series", "shop", "--model", model)
    lower, middle, upper = (column(rows, name) for name in ("lower", "y", "upper"))
    assert (lower[:6] >= 0).all() and (lower[6:] < 0).all()
    assert (lower <= middle).all() and (middle + 0.5 < upper).all()


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(("level", "size"), [(1e12, 1), (0, 1e-12), (-1e6, 1), (5, 0), (0, 0)])
def test_a_pattern_is_continued_at_any_level_and_size(model, level, size, tmp_path):
    truth = level + size * (50 + WEEK[np.arange(77) % 7])
    rows = forecast_of(tmp_path, [["date", "y"], *zip(days(70), truth)], 7, "--model", model)
    assert column(rows) == pytest.approx(truth[70:], abs=4 * size + 1e-6 * (size == 0), rel=0)


# ---- Export


@pytest.mark.parametrize("model", MODELS)
def test_exported_code_gives_the_same_forecast_and_interval(model, tmp_path):
    draw = np.random.default_rng(0)
    promo, heat = draw.integers(0, 2, 43), draw.normal(0, 4, 43).round(1)
    values = [*(100 + WEEK[np.arange(43) % 7] + 9 * promo + draw.integers(0, 5, 43))[:40], *[""] * 3]
    table = [["date", "y", "heat", "promo"], *zip(days(43), values, heat, promo)]
    rows = forecast_of(tmp_path, table, 3, "--known", "promo", "--model", model)
    window = description(tmp_path / "m")["options"]["window"]
    past = ([["NAN"] * 3] * window + [row[1:] for row in table[1:41]])[-window:]
    body = f"""
    const double past[NET_WINDOW * NET_COLUMNS_SIZE] = {{{", ".join(map(str, np.ravel(past)))}}};
    const double known[NET_HORIZON] = {{{", ".join(map(str, promo[40:]))}}};
    RUN(&net_initial, &((net_inputs){{.past = past, .known = known}}));
    for (int i = 0; i < NET_HORIZON; i++)
        printf("%f %f %f ", out.forecast[i], out.lower[i], out.upper[i]);"""
    expected = [float(row[name]) for row in rows for name in ("y", "lower", "upper")]
    assert [*map(float, printed_by(tmp_path, body).split())] == pytest.approx(expected, rel=1e-4)
