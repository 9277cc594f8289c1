"""How far a run has come. This is the part of a checkpoint that is not arrays.

Checkpoints store the fields by name. `nats` is a summed loss of any kind, and `tokens` counts its
targets.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from rnn7.storage.run_folder import Record
from rnn7.tasks.metrics import perplexity
from rnn7.training.settings import LIMITS, DecayEnds, Training

FIRST_SPACING, LINES_PER_DOUBLING = 10, 100  # Ten million updates then make 1,500 lines.


def is_logged(step: int) -> bool:
    """Whether an update gets a line in steps.jsonl. The lines grow ever further apart."""
    doublings = (step // (2 * FIRST_SPACING * LINES_PER_DOUBLING)).bit_length()
    return step % (FIRST_SPACING << doublings) == 0


@dataclass
class Window:
    """The sums over the updates since the last line of steps.jsonl, which was at step `start`."""

    start: int = 0
    nats: float = 0.0
    tokens: int = 0
    seconds: float = 0.0  # Compilation is not counted.


class Best(NamedTuple):
    epoch: int
    step: int
    loss: float  # This is the validation loss, or the training loss if there is no validation.
    score: float | None = None  # This is the metric of --selectBy, if that is not the loss.


@dataclass
class Progress:
    step: int = 0
    history: list[Record] = field(default_factory=list)  # The lines of metrics.jsonl.
    window: Window = field(default_factory=Window)
    diverged_steps: int = 0  # The updates in a row whose loss was far worse than guessing.
    earlier_seconds: float = 0.0  # The time of the epochs before the current one.

    # These describe the current epoch.
    nats: float = 0.0
    tokens: int = 0
    lr_start: float = 0.0
    lr_end: float = 0.0
    seconds: float = 0.0
    compile_seconds: float = 0.0
    valid_seconds: float = 0.0

    # These describe the best model that is not provisional. See `rank`.
    best_epoch: int | None = None
    best_step: int | None = None
    best_loss: float | None = None
    best_score: float | None = None
    partial_is_best: bool = False  # Whether the run ended on a provisional model that beat it.
    select_by: str = "loss"
    lower_is_better = False  # This is not a field: `resume` sets it, so it is not saved.

    flags: dict[str, str] = field(default_factory=dict)  # See `Training.learning_flags`.
    flag_changes: list[dict[str, Any]] = field(default_factory=list)

    aims: DecayEnds = ()  # The decay end points that --saturateTime has followed.
    clock_seconds: float = 0.0  # How much of that time the run has used.

    @property
    def best(self) -> Best | None:
        """The model that belongs in the `best` file."""
        return self._candidate(self.history[-1]) if self.partial_is_best else self._lasting_best()

    def recorded_flags(self) -> str:
        """Returns what a flag file needs, besides the run's own flags, to repeat the run."""
        decay_ends = ",".join(f"{step}:{end}" for step, end in self.aims)
        return f"--saturateAims={decay_ends}\n" if decay_ends else ""

    def begin_epoch(self) -> None:
        self.earlier_seconds += self.seconds + self.valid_seconds
        self.nats = self.seconds = self.compile_seconds = self.valid_seconds = 0.0
        self.tokens = 0

    def add(self, loss: float, targets: int, lr: float, seconds: float) -> None:
        """Counts one update, whose `loss` is summed over its targets."""
        if not self.tokens:
            self.lr_start = lr
        self.lr_end = lr
        self.step += 1
        self.nats += loss
        self.tokens += targets
        self.window.nats += loss
        self.window.tokens += targets
        self.window.seconds += seconds

    def step_record(self, steps_per_epoch: int, is_provisional: bool = False) -> Record:
        """Returns the next line of steps.jsonl. A provisional one is removed if the run goes on."""
        window = self.window
        if not is_provisional:
            self.window = Window(self.step)
        return {
            "step": self.step,
            "epoch": round(self.step / steps_per_epoch, 6),
            "seconds": round(self.earlier_seconds + self.seconds + self.valid_seconds, 3),
            "lr": _float32_digits(self.lr_end),
            "train_loss": window.nats / window.tokens,
            "tokens_per_second": round(window.tokens / max(window.seconds, 1e-9), 1),
        }

    def record_epoch(
        self, epoch: int, valid_loss: float | None, metrics: Record, has_perplexity: bool
    ) -> Record:
        """Adds the current epoch to the history, in place of any record of a part of it."""
        record = {
            "epoch": epoch,
            "step": self.step,
            "lr_start": _float32_digits(self.lr_start),
            "lr_end": _float32_digits(self.lr_end),
            "train_loss": self.nats / self.tokens,
            "valid_loss": valid_loss,
            "valid_ppl": perplexity(valid_loss) if has_perplexity else None,
            **metrics,
            "tokens_per_second": round(self.tokens / (self.seconds - self.compile_seconds), 1),
            "seconds": round(self.seconds + self.valid_seconds, 3),
        }
        if self.history and self.history[-1]["epoch"] == epoch:
            self.history.pop()
        self.history.append(record)
        return record

    def rank(self, record: Record, is_provisional: bool) -> bool:
        """Returns whether the record's model is the best so far, and remembers it if it is.

        A model is provisional if the run ended between two validations. It is the best only until
        the run goes on, because an uninterrupted run never validates it. With no validation data,
        it is the best because it is the newest.
        """
        candidate, best = self._candidate(record), self._lasting_best()
        is_best = best is None or self._sort_key(candidate) < self._sort_key(best)
        if is_provisional:
            is_best = self.partial_is_best = is_best or record["valid_loss"] is None
        elif is_best:
            self.best_epoch, self.best_step, self.best_loss, self.best_score = candidate
        return is_best

    def resume(self, settings: Training, steps_per_epoch: int) -> None:
        """Continues under `settings`, and records the flags that have changed."""
        is_finished = self.stopped_by(settings, steps_per_epoch) is not None
        self.partial_is_best &= is_finished
        self.select_by, self.lower_is_better = settings.select_by, settings.lower_is_better
        if not settings.rate.saturate_time:
            self.aims = ()
            self.clock_seconds = 0.0
        # A limit that is still ahead could as well have been there from the start.
        is_past_limit = is_finished or self.step > settings.step_limit(steps_per_epoch)[0]
        old_flags = self.flags or settings.saved_learning_flags
        self.flags = settings.learning_flags
        for name, before in old_flags.items():
            after = self.flags.get(name, before)
            if after != before and (is_past_limit or name not in LIMITS):
                change = {"step": self.step, "flag": name, "before": before, "after": after}
                self.flag_changes.append(change)

    def stopped_by(self, settings: Training, steps_per_epoch: int) -> str | None:
        """Names the flag, if any, by which the run is finished as of its last record."""
        if not self.history or self.history[-1]["step"] != self.step:
            return None
        last_step, flag = settings.step_limit(steps_per_epoch)
        if self.step >= last_step:
            return flag
        # --maxTime ends only one command, unless the learning rate decayed in that time.
        rate = settings.rate
        has_decayed = self.aims and self.step >= self.aims[-1][1]
        decays_with_limit = settings.max_time and settings.max_time == rate.saturate_time
        if has_decayed and decays_with_limit and self.clock_seconds >= settings.max_time:
            return "maxTime"
        epochs_since_best = self.step // steps_per_epoch - (self.best_epoch or 0)
        return "maxTries" if 0 < settings.max_tries <= epochs_since_best else None

    def _lasting_best(self) -> Best | None:
        if self.best_epoch is None or self.best_step is None or self.best_loss is None:
            return None
        return Best(self.best_epoch, self.best_step, self.best_loss, self.best_score)

    def _candidate(self, record: Record) -> Best:
        loss = record["train_loss"] if record["valid_loss"] is None else record["valid_loss"]
        score = None if self.select_by == "loss" else record[f"valid_{self.select_by}"]
        return Best(record["epoch"], record["step"], loss, score)

    def _sort_key(self, model: Best) -> tuple[float, float]:
        """Puts better models first, by the metric and then by the loss."""
        score = model.score or 0
        return score if self.lower_is_better else -score, model.loss


def _float32_digits(lr: float) -> float:
    return float(f"{lr:.6g}")
