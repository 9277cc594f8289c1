"""Which rows a forecaster's scores count, and in what scale."""

import numpy as np
import pandas
import pytest

from rnn7.data.series.frequency import Frequency
from rnn7.data.series.panel import Panel
from rnn7.system.errors import BadInput
from rnn7.tasks.forecast_history import History
from rnn7.tasks.registry import TASKS
from tests.running import read

DIGITS = [3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8, 9, 7, 9, 3, 2, 3, 8, 4]
SERIES = {
    "a": [*DIGITS[:12], 40, 10, 70, 20, 60, 30, 90, 50],
    "b": [10 * digit + 7 for digit in reversed(DIGITS)],
}
CONSTANT = [0.1] * 12 + DIGITS[:8]


def naive(series, split):
    """The steps before 12 train, and four each validate and test."""
    rows = [(name, *row) for name, values in series.items() for row in enumerate(values)]
    table = pandas.DataFrame(rows, columns=["unique_id", "ds", "y"])
    table[table.ds < 16].to_csv("a.csv", index=False)
    table[table.ds >= 16].to_csv("b.csv", index=False)
    dataset = read("--task forecast --data a.csv --testData b.csv --horizon 4 --season 2")
    baselines = TASKS["forecast"].baselines(dataset, split)
    return baselines["naive"], TASKS["forecast"].compare(
        dataset, split, baselines["naive"], baselines
    )


@pytest.mark.parametrize(
    ("split", "expected"),
    [  # These are from utilsforecast 0.2.17, given the rows before the split as `train_df`.
        ("valid", {"mase": 5.357142857142857, "smape": 67.46873198486102, "mae": 23.5}),
        ("test", {"mase": 3.005288461538461, "smape": 78.87339874042001, "mae": 32.5}),
    ],
)
def test_the_metrics_are_those_of_utilsforecast(split, expected):
    metrics = naive(SERIES, split)[0].metrics
    assert {name: metrics[name] for name in expected} == pytest.approx(expected)


def test_the_scaled_mse_of_validation_is_in_the_variance_of_the_training_rows():
    errors = [np.subtract(y[12:16], y[11]) / np.std(y[:12]) for y in SERIES.values()]
    metrics = naive(SERIES, "valid")[0].metrics
    assert metrics["scaled_mse"] == pytest.approx(np.mean(np.square(errors)))


def test_a_series_with_no_scale_is_left_out_and_named():
    evaluation, comparison = naive(SERIES | {"c": CONSTANT}, "valid")
    assert evaluation.metrics["mase"] == pytest.approx(5.357142857142857)
    assert comparison.warnings[0].endswith("leave out the series whose past is constant: c")
    alone = naive({"c": CONSTANT}, "valid")[0].metrics
    assert alone["mase"] is None and alone["scaled_mse"] is None and alone["mae"] > 0


def test_the_worst_series_come_first():
    lines = naive(dict(reversed(SERIES.items())), "valid")[1].result.splitlines()
    assert lines[-3].startswith("worst of 2 series")
    errors_of_a = abs(np.subtract(SERIES["a"][12:16], SERIES["a"][11])).mean()
    assert lines[-2].split()[::2] == ["a", f"{errors_of_a:g}"] and lines[-1].startswith("b ")


def test_a_mistyped_year_that_empties_a_split_is_refused():
    days = [*pandas.date_range("2022-01-03", periods=59).strftime("%Y-%m-%d"), "2023-03-03"]
    pandas.DataFrame({"date": days, "y": DIGITS * 3}).to_csv("a.csv", index=False)
    with pytest.raises(BadInput, match=r"its valid split has too few values.* to 2023-03-03"):
        read("--task forecast --data a.csv --frequency D --aggregate mean")


def panel_of(values, first=0):
    values, one = np.array(values, float), np.ones(1, int)
    return Panel(["y"], Frequency(), first * one, len(values) * one, values, np.zeros((0, 0)))


@pytest.mark.parametrize(
    ("values", "learnt"), [(DIGITS, 18), (DIGITS[1:], 17), (DIGITS[18:], 0), (DIGITS[::-1], 0)]
)
def test_a_series_with_no_times_is_recognised_by_its_values(values, learnt):
    history = History.of(panel_of(DIGITS), np.array([18]), np.ones((1, 2)))
    stored = History.from_header({"arrays": history.arrays()})
    assert stored.find(panel_of(values), has_times=False)[1].tolist() == [learnt]


def test_a_model_that_started_from_another_has_learnt_the_rows_of_both():
    earlier, later = (History.of(panel_of(DIGITS), np.array([n]), np.ones((1, 2))) for n in (9, 18))
    for history in (earlier.after(later), later.after(earlier)):
        assert history.find(panel_of(DIGITS[5:], first=5), has_times=True)[1].tolist() == [13]
