"""Reports a run's progress to the calling program: to its callback, or as a notebook's bar."""

import sys
import warnings
from collections.abc import Callable
from typing import Any

from rnn7.data.files import quoted
from rnn7.system.callbacks import Callback
from rnn7.system.errors import BadInput

EpochCallback = Callable[[dict[str, Any]], object]


class ProgressReporter(Callback):
    def __init__(self, quiet: bool = False, callback: EpochCallback | None = None) -> None:
        if not isinstance(quiet, bool):
            raise BadInput(f"quiet: {quoted(quiet)} is not a boolean; give True or False")
        if callback is not None and not callable(callback):
            raise BadInput(f"callback: {quoted(callback)} cannot be called; give a function")
        self.callback = callback
        self.has_notebook_bar = not quiet and _in_a_notebook()
        self.wants_notes = not quiet
        self.wants_results = self.wants_bars = not (quiet or self.has_notebook_bar)
        self.cautions: list[str] = []
        self._bar: Any = None

    def on_cautions(self, cautions: list[str]) -> None:
        self.cautions += cautions

    def on_update(self, step: int, last_step: int, loss: float | None) -> None:
        if not self.has_notebook_bar:
            return
        if self._bar is None:
            with warnings.catch_warnings(action="ignore"):  # tqdm warns if ipywidgets is missing.
                from tqdm.auto import tqdm
            self._bar = tqdm(desc="training", initial=step, unit=" updates", file=sys.stdout)
        self._bar.total = last_step
        if loss is not None:
            self._bar.set_description_str(f"training, loss {loss:.3f}", refresh=False)
        self._bar.update(step - self._bar.n)

    def on_epoch_end(self, record: dict[str, Any]) -> None:
        if self._bar is not None:
            metrics = [name for name in record if name.startswith("valid_") and "sec" not in name]
            self._bar.set_postfix({key: record[key] for key in ["epoch", *metrics] if record[key]})
        if self.callback:
            self.callback(dict(record))

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


def _in_a_notebook() -> bool:
    ipython: Any = sys.modules.get("IPython")
    return bool(ipython) and hasattr(ipython.get_ipython(), "kernel")
