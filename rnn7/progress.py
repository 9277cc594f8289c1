"""How a program follows a run: in silence, by a callback, or by a notebook's progress bar."""

import sys
import warnings
from collections.abc import Callable
from typing import Any

from rnn7.system.callbacks import Callback
from rnn7.system.errors import BadInput

EpochCallback = Callable[[dict[str, Any]], object]


class Caller(Callback):
    def __init__(self, quiet: bool = False, callback: EpochCallback | None = None) -> None:
        if not isinstance(quiet, bool):
            raise BadInput(f"quiet: {quiet!r:.40} will not do; give True or False")
        if callback is not None and not callable(callback):
            raise BadInput(f"callback: {callback!r:.40} cannot be called; give a function")
        self.callback, self.has_own_bar = callback, not quiet and _in_a_notebook()
        self.wants_notes = not quiet
        self.wants_results = self.wants_bars = not (quiet or self.has_own_bar)
        self._bar: Any = None

    def on_update(self, step: int, last_step: int, loss: float | None) -> None:
        if not self.has_own_bar:
            return
        if self._bar is None:
            with warnings.catch_warnings(action="ignore"):  # that its widgets are not installed
                from tqdm.auto import tqdm
            self._bar = tqdm(desc="training", initial=step, unit=" updates", file=sys.stdout)
        self._bar.total = last_step
        if loss is not None:
            self._bar.set_description_str(f"training, loss {loss:.3f}", refresh=False)
        self._bar.update(step - self._bar.n)

    def on_epoch_end(self, record: dict[str, Any]) -> None:
        if self._bar is not None:
            shown = (name for name in record if name == "epoch" or name.startswith("valid_"))
            self._bar.set_postfix(
                {it: record[it] for it in shown if record[it] and "sec" not in it}
            )
        if self.callback:
            self.callback(dict(record))

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


def _in_a_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return bool(ipython) and hasattr(ipython.get_ipython(), "kernel")  # type: ignore[union-attr]
