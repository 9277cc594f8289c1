"""The lines of steps.jsonl: close together at first, and ever further apart."""

from dataclasses import dataclass
from typing import Any

FIRST_SPACING, LINES_A_DOUBLING = 10, 100  # ten million updates make 1,500 lines


def is_due(step: int) -> bool:
    doublings = (step // (2 * FIRST_SPACING * LINES_A_DOUBLING)).bit_length()
    return step % (FIRST_SPACING << doublings) == 0


@dataclass
class Window:
    """The updates since the line before."""

    start: int = 0  # that line's step
    nats: float = 0.0
    tokens: int = 0
    seconds: float = 0.0  # less compilation

    def add(self, nats: float, tokens: int, seconds: float) -> None:
        self.nats += nats
        self.tokens += tokens
        self.seconds += seconds

    def means(self) -> dict[str, Any]:
        speed = self.tokens / max(self.seconds, 1e-9)
        return {"train_loss": self.nats / self.tokens, "tokens_per_second": round(speed, 1)}
