import csv
import io
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime
import pandas
import pytest

import rnn7
from rnn7.commands import eval as eval_script
from rnn7.data.series.frequency import Frequency
from rnn7.data.series.panel import Panel
from rnn7.data.series.windows import Origins, Windows, values_before
from rnn7.inference import model_file
from rnn7.system.errors import BadInput
from rnn7.tasks.forecast_preprocessor import seasonal_mean
from rnn7.tasks.forecast_rules import MANY_SERIES
from rnn7.tasks.forecast_scores import Scores
from rnn7.training import fit
from tests.running import CORPORA, FIXTURES, assert_same_run, needs_corpora, read, summary, train
from tests.served import replies
from tests.tasks.loading import load

RANDOM = np.random.RandomState(0)
DAYS = pandas.date_range("2022-01-03", periods=427)
OFFERS = RANDOM.random(len(DAYS)) < 0.2
TRUTH = 100 + 10 * DAYS.day_of_week.to_numpy() + 50 * OFFERS
SHOP = pandas.DataFrame(
    {
        "date": DAYS,
        "y": TRUTH + RANDOM.normal(0, 2, len(DAYS)),
        "offer": 1 * OFFERS,
        "rain": RANDOM.random(len(DAYS)),
    }
)
SHOP.loc[[50, 51, 418], "y"] = SHOP.loc[420:, "y"] = np.nan
FLAGS = "--task forecast --knownColumns offer --pastColumns rain --hiddenSize 8 --lookback 14"
FLAGS += " --batchSize 128 --learningRate 0.05 --dropout 0.1"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("forecaster")
    SHOP.drop(index=[100, 101]).to_csv(path / "shop.csv", index=False)
    train(f"{FLAGS} --data {path}/shop.csv --maxEpoch 4 --runDir {path}/run")
    return path / "run"


def test_it_forecasts_the_next_dates_in_the_datas_units_from_what_is_known_ahead(folder, capsys):
    eval_script.main(
        shlex.split(f"--model {folder} --predict {folder.parent}/shop.csv --plot a.png")
    )
    output, notes = capsys.readouterr()
    rows = list(csv.DictReader(io.StringIO(output)))
    assert [row["time"] for row in rows] == list(DAYS[420:].strftime("%Y-%m-%d"))
    quantiles = np.array(
        [[row[name] for name in ("lower", "forecast", "upper")] for row in rows], float
    )
    assert (
        OFFERS[420:].any()
        and abs(quantiles[:, 1] - TRUTH[420:]).max() < 20
        and (np.diff(quantiles) > 0).all()
    )
    assert "final.safetensors" in notes and "masked: y (5)" in notes and Path("a.png").exists()
    facts = summary(folder)
    assert facts["best_valid_mae"] < facts["baseline"]["mae"] / 2 and not facts["warnings"]
    assert 0.7 < facts["best_valid_coverage"] < 0.9


def test_it_is_served_a_table_as_text_or_as_rows_and_a_bad_one_spoils_no_other(folder):
    text = SHOP.to_csv(index=False)
    tables = text, list(csv.DictReader(io.StringIO(text))), SHOP[:420].to_csv(index=False)
    by_text, by_rows, bad = replies(folder, "predict", *({"input": table} for table in tables))
    expected = rnn7.load(folder).predict(SHOP)
    assert [row["forecast"] for row in by_text["data"]] == pytest.approx(list(expected.forecast))
    assert by_text == by_rows and by_text["data"][0]["time"] == "2023-02-27"
    values = [None if np.isnan(value) else pytest.approx(value) for value in SHOP.y[385:420]]
    assert by_text["past"] == [{"series": "y", "start": "2023-01-23", "values": values}]
    assert bad["status"] == 400 and "y has no offer for 2023-02-27" in bad["error"]["message"]
    (budget,) = replies(folder, "predict", {"input": SHOP[419:].to_csv(index=False)})
    assert budget["notes"] == ["under 8 values, so the interval is too narrow: y"]


def test_python_warns_of_a_forecast_from_too_few_values(folder):
    with pytest.warns(UserWarning, match="under 8 values, so the interval is too narrow: y"):
        rnn7.load(folder).predict(SHOP[419:])


def test_an_unseen_series_of_any_size_gets_the_same_forecast_and_a_constant_stays(folder):
    model = rnn7.load(folder)
    tables = [
        SHOP.assign(unique_id=name, y=SHOP.y * size)
        for name, size in (("a", 1), ("b", -1e6), ("c", 1e6), ("d", 0))
    ]
    rows = model.predict(pandas.concat(tables)).set_index("series")
    np.testing.assert_allclose(rows.forecast["c"], 1e6 * rows.forecast["a"], rtol=1e-4)
    assert (rows.forecast["b"] < -5e7).all() and abs(rows.upper["d"]).max() < 1e-9
    assert list(rows.time["a"]) == list(DAYS[420:])
    with pytest.raises(
        rnn7.BadInput,
        match="has no offer for 2023-03-02; after each series' last value, add 7 rows",
    ):
        model.predict(SHOP[:423].set_index("date"))


def test_no_value_after_the_origin_changes_a_forecast_and_onnx_gives_the_same(folder):
    model = load(folder)
    panel = read(f"{FLAGS} --data {folder.parent}/shop.csv").examples["train"].panel
    origins, preprocessor = Origins(*np.array([[0], [52], [420]])), model.preprocessor
    changed = replace(panel, values=panel.values.copy(), covariates=panel.covariates.copy())
    changed.values[52:] = changed.covariates[52:, 1] = changed.covariates[59:] = 1e4

    def quantiles(panel):
        return model._forecasts(panel, origins).quantiles

    expected = quantiles(panel)
    np.testing.assert_equal(quantiles(changed), expected)
    changed.values[49] += 9
    assert (quantiles(changed) != expected).all()

    rnn7.load(folder).export("a.onnx")
    scaling = preprocessor.scaling(panel, origins)
    batch = preprocessor.encode_inputs(panel, origins, scaling)
    inputs = {
        name: array[:, 0] if name == "segments" else array[0] for name, array in batch.items()
    }
    (outputs,) = onnxruntime.InferenceSession("a.onnx").run(None, inputs)
    actual = preprocessor.decode(outputs[None], panel, origins, [80])
    np.testing.assert_allclose(actual, expected, rtol=1e-4)


def test_a_run_that_was_stopped_ends_with_the_same_models(folder):
    line = f"{FLAGS} --data {folder.parent}/shop.csv --maxEpoch 4 --runDir half"

    def stop(record):
        raise KeyboardInterrupt

    Path("flags").write_text(line)
    with pytest.raises(KeyboardInterrupt):
        rnn7.train(flagfile="flags", callback=stop)
    train("--runDir half --resume")
    assert_same_run("half", folder)
    np.testing.assert_equal(model_file.read(Path("half")).arrays, model_file.read(folder).arrays)


def test_a_resume_keeps_the_final_model_until_it_has_another_and_repairs_it(folder, monkeypatch):
    shutil.copytree(folder, "run")
    final = Path("run/final.safetensors")
    content = final.read_bytes()
    final.write_bytes(content[:-100])
    Path("run/backtest.csv").write_text("mine")
    train("--runDir run --resume")
    assert Path("run/backtest.csv").read_text() == "mine"
    np.testing.assert_equal(model_file.read(final).arrays, model_file.read(folder).arrays)

    def die(*arguments):
        raise KeyboardInterrupt

    content = final.read_bytes()
    monkeypatch.setattr(fit, "_refit", die)
    with pytest.raises(KeyboardInterrupt):
        train("--runDir run --resume --maxEpoch 5")
    assert final.read_bytes() == content


def test_a_test_scores_only_the_rows_after_training_and_in_its_scale(folder, capsys):
    model = rnn7.load(folder)
    later = SHOP.assign(y=SHOP.y.where(SHOP.index < 420, TRUTH))
    whole, recent = model.test(later), model.test(later[200:])
    assert (whole["examples"], whole["rows"]) == (1, 7) and whole == recent
    assert "Not scored: 420 rows that the model has learnt from" in capsys.readouterr().err
    learnt = SHOP.y.drop(index=[100, 101]).reindex(range(420))
    assert whole["mase"] == pytest.approx(whole["mae"] / learnt.diff(7).abs().mean())
    with pytest.raises(BadInput, match="has learnt from all of these rows"):
        model.test(SHOP[:300])
    another_shop = model.test(later.assign(y=10 * later.y))
    assert another_shop["rows"] == len(DAYS) - 14


TWO_SHOPS = pandas.concat([SHOP.assign(unique_id="a"), SHOP.assign(unique_id="b", y=2 * SHOP.y)])


def test_any_levels_and_series_are_given_alike_by_the_script_python_and_the_server(folder, capsys):
    TWO_SHOPS.to_csv("two.csv", index=False)
    eval_script.main(shlex.split(f"--model {folder} --predict two.csv --level 95,80 --series b"))
    printed = pandas.read_csv(io.StringIO(capsys.readouterr().out))
    assert list(printed)[2:] == ["forecast", "lower_80", "upper_80", "lower_95", "upper_95"]
    rising = printed[["lower_95", "lower_80", "forecast", "upper_80", "upper_95"]]
    assert set(printed.series) == {"b"} and (np.diff(rising) > 0).all()

    model = rnn7.load(folder)
    np.testing.assert_allclose(model.predict(TWO_SHOPS).lower[7:], printed.lower_80)
    np.testing.assert_allclose(
        model.predict(TWO_SHOPS, level=95, series="b").upper, rising.upper_95
    )
    body = {"input": Path("two.csv").read_text(), "level": [80, 95], "series": ["b"]}
    served, refused = replies(folder, "predict", body, body | {"level": 0.95})
    pandas.testing.assert_frame_equal(pandas.DataFrame(served["data"]), printed)
    assert refused["status"] == 400 and "percentages" in refused["error"]["message"]
    with pytest.raises(BadInput, match="the table has no c; it has a, b"):
        model.predict(TWO_SHOPS, series=["a", "c"])
    scores = model.test(TWO_SHOPS, level=[50, 99], series="a", quiet=True)
    assert scores["rows"] == 420 - 14 and scores["coverage_50"] < 0.7 < scores["coverage_99"]


@pytest.mark.parametrize("name", ["dialog", "classify"])
def test_only_a_forecaster_takes_a_level(name):
    with pytest.raises(BadInput, match="--level: is for a model of --task forecast"):
        rnn7.load(FIXTURES / "format3" / name).predict(["a"], level=90)


def test_an_earlier_releases_model_gives_other_levels_as_a_normal_distribution_would():
    stored = FIXTURES / "format3" / "forecast-covariates"
    rows = rnn7.load(stored).predict(stored / "data.csv", level=[80, 95])
    np.testing.assert_allclose(rows.upper_80, pandas.read_csv(stored / "predicted.csv").upper, 1e-5)
    ratios = (rows.upper_95 - rows.forecast) / (rows.upper_80 - rows.forecast)
    np.testing.assert_allclose(ratios, 1.96 / 1.2816, rtol=0.05)


def test_an_exported_folder_has_the_blend_and_one_onnx_file_says_that_it_has_not(folder, capsys):
    model = rnn7.load(folder)
    model.export("out/")
    pandas.testing.assert_frame_equal(rnn7.load("out").predict(SHOP), model.predict(SHOP))
    with pytest.raises(BadInput, match="has learnt from all of these rows"):
        rnn7.load("out").test(SHOP)
    eval_script.main(shlex.split(f"--model {folder} --export a.onnx"))
    assert "holds only the network" in capsys.readouterr().err


def test_the_backtests_table_has_the_rows_behind_the_runs_scores(folder):
    rows = pandas.read_csv(folder / "backtest.csv", parse_dates=["origin", "time"])
    assert list(rows) == ["series", "origin", "time", "actual", "forecast", "lower", "upper"]
    assert set((rows.time - rows.origin).dt.days) == set(range(1, 8))
    np.testing.assert_allclose(rows.actual, SHOP.set_index("date").y[rows.time])
    facts = summary(folder)
    assert (rows.actual - rows.forecast).abs().mean() == pytest.approx(facts["best_valid_mae"])
    assert rows.actual.between(rows.lower, rows.upper).mean() == facts["best_valid_coverage"]


def test_training_sees_nothing_of_later_splits_and_the_final_model_sees_the_newest():
    def batches(frame, flags, split="train"):
        frame.to_csv("a.csv", index=False)
        data = read(f"{FLAGS} --data a.csv {flags}")
        windows = data.splits.get(split)
        return windows and (
            data.preprocessor.baseline,
            list(windows.for_training(64, 1).epoch((1, 1), 0)),
        )

    later = SHOP.assign(
        y=SHOP.y.where(SHOP.index < 357, SHOP.y - 1e5), rain=SHOP.rain.where(SHOP.index < 357, 9)
    )
    for flags in ("--splitRows 357,30,30", ""):
        np.testing.assert_equal(batches(later, flags), batches(SHOP, flags))
    assert batches(SHOP, "--splitRows 357,30,30", "refit") is None
    assert min(batch["targets"].min() for batch in batches(later, "", "refit")[1]) < -50


def test_a_series_that_is_too_short_is_named_with_what_would_do():
    SHOP[:5].to_csv("a.csv", index=False)
    with pytest.raises(BadInput, match="series, y, has 5 values to learn from; give at least 8"):
        read("--task forecast --data a.csv")
    SHOP[:30].to_csv("a.csv", index=False)
    with pytest.raises(BadInput, match="give more than 40, or a horizon such as 7"):
        read("--task forecast --data a.csv --horizon 40")


def test_the_naive_forecasts_skip_missing_values_and_the_metrics_are_as_worked_out_on_paper():
    past = np.array([[1, 2, 3, 4, np.nan, np.nan]])
    assert seasonal_mean(past, 1, 1, 2).tolist() == [[4, 4]]
    assert seasonal_mean(past, 3, 1, 4).tolist() == [[4, 2, 3, 4]]
    assert seasonal_mean(past, 2, 2, 2).tolist() == [[2, 3]]
    forecasts, true = np.array([[1.0, 0], [6, 9]]), np.array([[3.0, 0], [2, np.nan]])
    zeros, ends = np.zeros(2, int), np.full(2, 2)
    panel = Panel(["a", "b"], Frequency(), zeros, ends, true.ravel(), np.zeros((4, 0)))
    windows = Windows(panel, zeros, ends, 2, np.array([[2, 1], [4, 8]]))
    scores = Scores(windows)
    scores.add(windows.scored(), forecasts)
    expected = {"mae": 2, "rmse": (20 / 3) ** 0.5, "smape": 75, "mase": 0.75, "scaled_mse": 2 / 3}
    assert scores.metrics() == pytest.approx(expected)


@needs_corpora
@pytest.mark.parametrize(
    ("flags", "windows", "expected"),
    [
        ("ett --horizon 96 --splitRows 8640,2880,2880", 7 * 2785, {"scaled_mse": 0.512}),
        ("m4-hourly --horizon 48", 414, {"smape": 13.912, "mase": 1.193}),
    ],
)
def test_the_seasonal_naive_forecast_has_its_published_scores(flags, windows, expected):
    data = read(f"--task forecast --data {CORPORA}/{flags}")
    test = data.examples["test"]
    past = values_before(test.panel, test.scored(), 24)
    forecasts, scores = seasonal_mean(past, 24, 1, test.horizon), Scores(test)
    scores.add(test.scored(), forecasts)
    metrics = scores.metrics()
    assert (
        len(forecasts) == windows
        and {name: round(metrics[name], 3) for name in expected} == expected
    )


def test_series_that_only_the_test_has_are_measured_in_their_own_scale():
    for name, size in (("a", 1), ("b", 100)):
        SHOP.assign(unique_id=name, y=TRUTH * size).to_csv(f"{name}.csv", index=False)
    test = read("--task forecast --data a.csv --testData b.csv").examples["test"]
    past = 100 * TRUTH[: test.firsts[1]]
    assert test.scales[1] == pytest.approx([past.std(), abs(past[7:] - past[:-7]).mean()])


def test_the_lookback_does_not_depend_on_series_that_only_the_test_has():
    def write_series(name, count):
        rows = [(f"{name}{n}", step, step % 5) for n in range(count) for step in range(36)]
        pandas.DataFrame(rows, columns=["unique_id", "t", "y"]).to_csv(f"{name}.csv", index=False)

    def lookback(flags):
        common = "--task forecast --season 1 --horizon 30 --validFraction 0"
        return read(f"{common} {flags}").preprocessor.lookback

    write_series("one", 1)
    write_series("many", MANY_SERIES)
    assert lookback("--data one.csv") == lookback("--data one.csv --testData many.csv") == 36 // 3
    assert lookback("--data many.csv") == 36 * 5 // 9


def write_times(name, times):
    pandas.DataFrame({"date": times, "y": np.arange(len(times)) % 7}).to_csv(name, index=False)


@pytest.mark.parametrize("flag", ["validData", "testData"])
@pytest.mark.parametrize(
    ("frequency", "message"),
    [
        ("D", "b.csv, line 7: 2022-04-02 is at a time of the week that the training data never"),
        ("h", "b.csv, line 3: .* falls in one step of the training data's frequency, 1 day"),
    ],
)
def test_held_out_rows_that_do_not_fit_the_training_frequency_are_named(flag, frequency, message):
    write_times("a.csv", pandas.bdate_range("2022-01-03", periods=60))
    write_times("b.csv", pandas.date_range("2022-03-28", periods=99, freq=frequency))
    with pytest.raises(BadInput, match=message):
        read(f"--task forecast --data a.csv --{flag} b.csv")


def test_the_training_data_alone_decides_the_frequency():
    """Three weeks are too few to show that weekends never occur, and the test rows add nine."""
    days = pandas.bdate_range("2022-01-03", periods=60)
    write_times("a.csv", days[:15])
    write_times("b.csv", days[15:])
    flags = "--task forecast --data a.csv --validFraction 0"
    alone, tested = read(flags), read(f"{flags} --testData b.csv")
    assert tested.preprocessor == alone.preprocessor
    assert str(tested.preprocessor.frequency) == "1 day"
    windows = tested.examples["test"]
    assert (windows.firsts.item(), windows.limits.item()) == (2 * 7 + 5, 11 * 7 + 5)
