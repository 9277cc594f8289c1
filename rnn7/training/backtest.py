"""The end of a forecaster's run: fits its interval, and sets it beside naive forecasts."""

from dataclasses import replace

import jax
import numpy as np

from rnn7.data.series.windows import Windows
from rnn7.inference.forecasting import ForecastingModel
from rnn7.system.console import listed, table
from rnn7.tasks.forecast import SeriesData
from rnn7.tasks.forecast_metrics import by_series
from rnn7.tasks.metrics import Metrics
from rnn7.training.problem import Conclusion, Tree

FEWEST_WINDOWS = 8  # by which one series of many is judged
MARGIN = 0.03  # of a naive forecast's error; a smaller lead is none


def conclude(model: ForecastingModel, data: SeriesData, final: Tree = None) -> Conclusion:
    """`final` are the weights that have learnt from the validation data too, and are tested."""
    ending = Conclusion(None, None, {}, {}, [], [], [])
    if not (windows := data.test or data.valid):
        ending.warnings.append("nothing was held out, so its interval and its worth are unchecked")
        return ending
    if data.valid:
        origins, codec = data.valid.scored(), model.config.codec
        found = model.quantiles(data.valid.panel, origins)
        steps = int((data.valid.limits - data.valid.firsts).sum())
        codec = codec.calibrated(found, codec.targets(data.valid.panel, origins), steps)
        model.config = replace(model.config, codec=codec)
        ending = ending._replace(header=model.config.file_header())
        ending.notes.append(
            f"Interval: {codec.widening:g} times the network's, as validation showed"
        )
        found = model.quantiles(data.valid.panel, origins)  # with the fitted interval
        valid = model.assess(data.valid, origins, found)
        ending.facts.update({f"best_valid_{name}": value for name, value in valid.items()})
        if not data.test:
            _compare(model, windows, found, "valid", ending)
            return ending
    if final is not None:
        model.params = jax.device_put(final)
    found = model.quantiles(windows.panel, windows.scored())
    ours = _compare(model, windows, found, "test", ending)
    return ending._replace(
        test_loss=ours["mase"], test_measures={f"test_{it}": ours[it] for it in ours}
    )


def _compare(
    model: ForecastingModel, windows: Windows, quantiles: np.ndarray, split: str, ending: Conclusion
) -> Metrics:
    """Adds what it finds to the `ending`, and returns the network's measures."""
    panel, origins = windows.panel, windows.scored()
    found = {"network": quantiles} | model.naive(panel, origins)
    scores = {name: model.assess(windows, origins, each) for name, each in found.items()}
    rows = [[name, *(f"{each:.4g}" for each in it.values())] for name, it in scores.items()]
    names = [f"{len(windows):,} {split} forecasts", *scores["network"]]
    ending.results.append(table([names, *(row + [""] * (len(names) - len(row)) for row in rows)]))
    ours = scores.pop("network")
    best = min(scores, key=lambda name: (scores[name]["mase"], scores[name]["mae"]))
    ending.facts["baseline"] = {"name": best, "split": split} | scores[best]
    ending.facts.update({name.replace(" ", "_"): each for name, each in scores.items()})

    true, found["network"] = model.config.codec.targets(panel, origins), found["network"][..., 1]
    own, *naive = (by_series(abs(each - true), origins.series) for each in found.values())
    is_behind = own > (1 - MARGIN) * np.minimum(*naive)
    is_judged = np.bincount(origins.series) >= FEWEST_WINDOWS
    behind = [panel.names[it] for it in np.flatnonzero(is_behind & is_judged)]
    if ours["mase"] >= (1 - MARGIN) * scores[best]["mase"] or is_behind.all():
        ending.warnings.append(
            f"the network is no better than the {best} forecast, with a MASE of {ours['mase']:.3g} "
            f"against {scores[best]['mase']:.3g}. The past may say little of this series' future"
        )
    elif behind:
        ending.warnings.append(
            f"the network is no better than a naive forecast on {listed(behind)}"
        )
    return ours
