"""How far a run has come: the part of a checkpoint that is not arrays."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from training.settings import LIMITS, Training

Record = dict[str, Any]  # a line of metrics.jsonl


class Best(NamedTuple):
    epoch: int
    step: int
    loss: float  # in validation, or in training if there is none


@dataclass
class Progress:
    step: int = 0
    history: list[Record] = field(default_factory=list)
    best_epoch: int | None = None  # these and `best_step` are of the best whole epoch
    best_loss: float | None = None
    diverged_steps: int = 0  # updates in a row whose loss was far worse than guessing

    # The epoch under way.
    nats: float = 0.0
    tokens: int = 0
    lr_start: float = 0.0
    lr_end: float = 0.0
    seconds: float = 0.0
    compile_seconds: float = 0.0

    best_step: int | None = None
    partial_is_best: bool = False  # the run ended within an epoch, on its best model
    flags: dict[str, str] = field(default_factory=dict)  # see Training.learning_flags
    flag_changes: list[dict[str, Any]] = field(default_factory=list)

    @property
    def best(self) -> Best | None:
        """The model that belongs in the `best` file."""
        if self.partial_is_best:
            return _standing(self.history[-1])
        if self.best_epoch is None or self.best_step is None or self.best_loss is None:
            return None
        return Best(self.best_epoch, self.best_step, self.best_loss)

    def add(self, nats: float, tokens: int, rate: float) -> None:
        if not self.tokens:
            self.lr_start = rate
        self.lr_end = rate
        self.nats += nats
        self.tokens += tokens
        self.step += 1

    def record(
        self, epoch: int, valid_loss: float | None, valid_seconds: float, partial: bool = False
    ) -> bool:
        """Enters the epoch under way, in place of any part of it; says if it is the best yet.

        A partial epoch is the best only until the run goes on, for an unbroken run never sees it.
        Its training loss is of other examples than a whole epoch's, so the two are not compared.
        """
        record = {
            "epoch": epoch,
            "step": self.step,
            "lr_start": float(f"{self.lr_start:.6g}"),  # what float32 holds
            "lr_end": float(f"{self.lr_end:.6g}"),
            "train_loss": self.nats / self.tokens,
            "valid_loss": valid_loss,
            "valid_ppl": perplexity(valid_loss),
            "tokens_per_second": round(self.tokens / (self.seconds - self.compile_seconds), 1),
            "seconds": round(self.seconds + valid_seconds, 3),
        }
        if self.history and self.history[-1]["epoch"] == epoch:
            self.history.pop()
        self.history.append(record)
        standing = _standing(record)
        is_best = self.best_loss is None or standing.loss < self.best_loss
        if partial:
            self.partial_is_best = self.best_loss is None or (is_best and valid_loss is not None)
            return self.partial_is_best
        if is_best:
            self.best_epoch, self.best_step, self.best_loss = standing
        return is_best

    def resume(self, settings: Training, steps_per_epoch: int) -> None:
        """Goes on under `settings`, and records those flags that the run did not have so far."""
        finished = self.finished(settings, steps_per_epoch)
        self.partial_is_best &= finished
        # A limit that is still ahead could as well have been there from the start.
        overrun = finished or self.step > last_step(settings, steps_per_epoch)
        before, self.flags = self.flags or settings.saved_learning_flags, settings.learning_flags
        for name, value in before.items():
            if self.flags.get(name, value) != value and (overrun or name not in LIMITS):
                change = {"flag": name, "before": value, "after": self.flags[name]}
                self.flag_changes.append({"step": self.step} | change)

    def begin_epoch(self) -> None:
        self.nats, self.tokens, self.seconds, self.compile_seconds = 0.0, 0, 0.0, 0.0

    def finished(self, settings: Training, steps_per_epoch: int) -> bool:
        """Whether the last record ends the run."""
        if not self.history or self.history[-1]["step"] != self.step:
            return False
        tries = self.step // steps_per_epoch - (self.best_epoch or 0)
        return self.step >= last_step(settings, steps_per_epoch) or 0 < settings.max_tries <= tries


def _standing(record: Record) -> Best:
    loss = record["train_loss"] if record["valid_loss"] is None else record["valid_loss"]
    return Best(record["epoch"], record["step"], loss)


def last_step(settings: Training, steps_per_epoch: int) -> int:
    by_epochs = settings.max_epoch * steps_per_epoch
    return min(by_epochs, settings.max_steps or by_epochs)


def perplexity(loss: float | None) -> float | None:
    return None if loss is None else math.exp(min(loss, 700))
