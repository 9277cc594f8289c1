"""How far a run has come: the part of a checkpoint that is not arrays."""

import math
from dataclasses import dataclass, field
from typing import Any

from training.settings import Training

Record = dict[str, Any]  # a line of metrics.jsonl


@dataclass
class Progress:
    step: int = 0
    history: list[Record] = field(default_factory=list)
    best_epoch: int | None = None
    best_loss: float | None = None
    wild_steps: int = 0  # updates in a row whose loss was far worse than guessing

    # The epoch under way.
    nats: float = 0.0
    tokens: int = 0
    lr_start: float = 0.0
    lr_end: float = 0.0
    seconds: float = 0.0
    compile_seconds: float = 0.0

    def add(self, nats: float, tokens: int, rate: float) -> None:
        if not self.tokens:
            self.lr_start = rate
        self.lr_end = rate
        self.nats += nats
        self.tokens += tokens
        self.step += 1

    def record(self, epoch: int, valid_loss: float | None, valid_seconds: float) -> bool:
        """Enters the epoch under way, in place of any part of it; says if it is the best yet."""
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
        self.history[epoch - 1 :] = [record]
        loss = self.nats / self.tokens if valid_loss is None else valid_loss
        if self.best_loss is not None and loss >= self.best_loss:
            return False
        self.best_epoch, self.best_loss = epoch, loss
        return True

    def begin_epoch(self) -> None:
        self.nats, self.tokens, self.seconds, self.compile_seconds = 0.0, 0, 0.0, 0.0

    def finished(self, settings: Training, steps_per_epoch: int) -> bool:
        """Whether the last record ends the run."""
        if not self.history or self.history[-1]["step"] != self.step:
            return False
        tries = self.step // steps_per_epoch - (self.best_epoch or 0)
        return self.step >= last_step(settings, steps_per_epoch) or 0 < settings.max_tries <= tries


def last_step(settings: Training, steps_per_epoch: int) -> int:
    by_epochs = settings.max_epoch * steps_per_epoch
    return min(by_epochs, settings.max_steps or by_epochs)


def perplexity(loss: float | None) -> float | None:
    return None if loss is None else math.exp(min(loss, 700))
