"""How far a run has come: the part of a checkpoint that is not arrays."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from rnn7.storage.run_folder import Record
from rnn7.tasks.metrics import perplexity
from rnn7.training.curve import Window
from rnn7.training.settings import LIMITS, DecayEnds, Training


class Best(NamedTuple):
    epoch: int
    step: int
    loss: float  # in validation, or in training if there is none
    score: float | None = None  # the measure of --selectBy, if that is not the loss

    def beats(self, other: "Best | None", lower_is_better: bool = False) -> bool:
        """The loss settles a tie."""
        sign = 1 if lower_is_better else -1
        return not other or (sign * (self.score or 0), self.loss) < (
            sign * (other.score or 0),
            other.loss,
        )


@dataclass
class Progress:
    step: int = 0
    history: list[Record] = field(default_factory=list)
    best_epoch: int | None = None  # the `best_` fields never stand for a provisional model
    best_loss: float | None = None
    diverged_steps: int = 0  # updates in a row whose loss was far worse than guessing

    # The epoch under way. Checkpoints call its total loss `nats`, and its targets `tokens`.
    nats: float = 0.0
    tokens: int = 0
    lr_start: float = 0.0
    lr_end: float = 0.0
    seconds: float = 0.0
    compile_seconds: float = 0.0

    best_step: int | None = None
    partial_is_best: bool = False  # the run ended between validations, on its best model
    flags: dict[str, str] = field(default_factory=dict)  # see Training.learning_flags
    flag_changes: list[dict[str, Any]] = field(default_factory=list)

    select_by: str = "loss"
    best_score: float | None = None
    window: Window = field(default_factory=Window)
    valid_seconds: float = 0.0  # within the epoch under way
    earlier_seconds: float = 0.0  # of the epochs before it

    aims: DecayEnds = ()  # the schedule that --saturateTime has followed
    clock_seconds: float = 0.0  # of that time, which the run has used

    lower_is_better = False  # of that measure. `resume` sets it, so it is not saved

    @property
    def best(self) -> Best | None:
        """The model that belongs in the `best` file."""
        return self._standing(self.history[-1]) if self.partial_is_best else self._lasting_best()

    def recorded_flags(self) -> str:
        """What a flag file needs, besides the run's own flags, to repeat it."""
        aims = ",".join(f"{step}:{end}" for step, end in self.aims)
        return f"--saturateAims={aims}\n" if aims else ""

    def add(self, nats: float, tokens: int, rate: float, seconds: float = 0.0) -> None:
        if not self.tokens:
            self.lr_start = rate
        self.lr_end = rate
        self.nats += nats
        self.tokens += tokens
        self.step += 1
        self.window.add(nats, tokens, seconds)

    def line(self, steps_per_epoch: int, validation: Record, provisional: bool = False) -> Record:
        """The next line of steps.jsonl. A provisional one is withdrawn if the run goes on."""
        line = {
            "step": self.step,
            "epoch": round(self.step / steps_per_epoch, 6),
            "seconds": round(self.earlier_seconds + self.seconds + self.valid_seconds, 3),
            "lr": _rounded(self.lr_end),
        } | self.window.means()
        if not provisional:
            self.window = Window(self.step)
        return line | validation

    def record(
        self,
        epoch: int,
        valid_loss: float | None,
        valid_seconds: float,
        partial: bool = False,
        metrics: Record | None = None,
        has_perplexity: bool = True,
    ) -> bool:
        """Enters the epoch under way, in place of any part of it; says if it is the best yet.

        A partial epoch is the best only until the run goes on, for an unbroken run never sees it.
        With no validation it is the best for being the newest.
        """
        self.valid_seconds += valid_seconds
        record = {
            "epoch": epoch,
            "step": self.step,
            "lr_start": _rounded(self.lr_start),
            "lr_end": _rounded(self.lr_end),
            "train_loss": self.nats / self.tokens,
            "valid_loss": valid_loss,
            "valid_ppl": perplexity(valid_loss) if has_perplexity else None,
            **(metrics or {}),
            "tokens_per_second": round(self.tokens / (self.seconds - self.compile_seconds), 1),
            "seconds": round(self.seconds + self.valid_seconds, 3),
        }
        if self.history and self.history[-1]["epoch"] == epoch:
            self.history.pop()
        self.history.append(record)
        if not partial:
            return self.rank(record)
        self.partial_is_best = valid_loss is None or self._standing(record).beats(
            self._lasting_best(), self.lower_is_better
        )
        return self.partial_is_best

    def rank(self, record: Record) -> bool:
        """Says if the model that the record is of is the best yet, and if so takes it."""
        standing = self._standing(record)
        if is_best := standing.beats(self._lasting_best(), self.lower_is_better):
            self.best_epoch, self.best_step, self.best_loss, self.best_score = standing
        return is_best

    def resume(self, settings: Training, steps_per_epoch: int) -> None:
        """Goes on under `settings`, and records those flags that the run did not have so far."""
        finished = self.finished(settings, steps_per_epoch)
        self.partial_is_best &= finished
        self.select_by, self.lower_is_better = settings.select_by, settings.lower_is_better
        if not settings.rate.saturate_time:
            self.aims, self.clock_seconds = (), 0.0
        # A limit that is still ahead could as well have been there from the start.
        overrun = finished or self.step > last_step(settings, steps_per_epoch)
        before, self.flags = self.flags or settings.saved_learning_flags, settings.learning_flags
        for name, value in before.items():
            if self.flags.get(name, value) != value and (overrun or name not in LIMITS):
                change = {"flag": name, "before": value, "after": self.flags[name]}
                self.flag_changes.append({"step": self.step} | change)

    def begin_epoch(self) -> None:
        self.earlier_seconds += self.seconds + self.valid_seconds
        self.valid_seconds = 0.0
        self.nats, self.tokens, self.seconds, self.compile_seconds = 0.0, 0, 0.0, 0.0

    def finished(self, settings: Training, steps_per_epoch: int) -> bool:
        return self.stopped_by(settings, steps_per_epoch) is not None

    def stopped_by(self, settings: Training, steps_per_epoch: int) -> str | None:
        """The flag by which the last record ends the run. --maxTime mostly ends only a command."""
        if not self.history or self.history[-1]["step"] != self.step:
            return None
        if self.step >= last_step(settings, steps_per_epoch):
            return last_limit(settings, steps_per_epoch)
        if self._has_spent_its_time(settings):
            return "maxTime"
        tries = self.step // steps_per_epoch - (self.best_epoch or 0)
        return "maxTries" if 0 < settings.max_tries <= tries else None

    def _has_spent_its_time(self, settings: Training) -> bool:
        """With a rate that fell to 0 in it, so that a resume could learn nothing."""
        rate = settings.rate
        has_fallen = bool(self.aims) and self.step >= self.aims[-1][1] and not rate.min_lr
        return has_fallen and 0 < settings.max_time == rate.saturate_time <= self.clock_seconds

    def _lasting_best(self) -> Best | None:
        if self.best_epoch is None or self.best_step is None or self.best_loss is None:
            return None
        return Best(self.best_epoch, self.best_step, self.best_loss, self.best_score)

    def _standing(self, record: Record) -> Best:
        loss = record["train_loss"] if record["valid_loss"] is None else record["valid_loss"]
        score = None if self.select_by == "loss" else record[f"valid_{self.select_by}"]
        return Best(record["epoch"], record["step"], loss, score)


def _rounded(rate: float) -> float:
    return float(f"{rate:.6g}")  # what float32 holds


def last_limit(settings: Training, steps_per_epoch: int) -> str:
    """The flag that sets `last_step`."""
    return (
        "maxSteps" if 0 < settings.max_steps < settings.max_epoch * steps_per_epoch else "maxEpoch"
    )


def last_step(settings: Training, steps_per_epoch: int) -> int:
    by_epochs = settings.max_epoch * steps_per_epoch
    return min(by_epochs, settings.max_steps or by_epochs)
