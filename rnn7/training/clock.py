"""--saturateTime: the learning rate decays linearly to the update at which the time runs out.

That end point is estimated from the speed, and again when the speed drifts. So a few integers
record the schedule, and they give the same learning rates on any machine.
"""

import math
import time

import numpy as np

from rnn7.training import distributed
from rnn7.training.progress import Progress
from rnn7.training.settings import DecayEnds, LearningRate

NEVER = 2**31 - 1  # This is the end point while the speed is unknown.
MAX_DRIFT = 0.04  # The end point moves only by more than this share of the remaining updates.
AVERAGING_WINDOW = 0.1  # The speed is averaged over about this share of --saturateTime.


def decay_factors(decay_ends: DecayEnds, steps: np.ndarray) -> np.ndarray:
    """Returns a factor for each step, from 1 at first to 0 at the last update before the end."""
    factors = np.ones(len(steps))
    start, end, start_factor = 0, 0, 1.0

    def line(step: np.ndarray | int) -> np.ndarray:
        return start_factor * np.maximum(end - 1 - np.asarray(step), 0) / max(end - 1 - start, 1)

    for step, new_end in decay_ends:
        if new_end == end:
            continue
        if step < end:
            start, start_factor = step, float(line(step))
        else:  # The decay was over, so it returns to the line that a longer run would be on.
            start, start_factor = 0, 1.0
        end = new_end
        factors = np.where(steps >= step, line(steps), factors)
    return factors.astype(np.float32)


class Clock:
    """Keeps the decay's end points in `progress.aims`, and counts the time before a resume too."""

    def __init__(self, rate: LearningRate, progress: Progress, period: int, started: float) -> None:
        """`period` is the updates between two validations, and `started` a monotonic time."""
        self.progress, self.period = progress, period
        self.budget_seconds = rate.saturate_time
        self.latest_end = rate.saturate_step or NEVER
        self.started = started - progress.clock_seconds
        self._validation_seconds = [0.0]  # Two are kept, because the first validation compiles.
        self._recent_updates = self._recent_seconds = 0.0
        if not progress.aims:
            progress.aims = rate.saturate_aims or ((progress.step, self.latest_end),)
        elif progress.step >= self.end:  # A resume may have given the run more time.
            end = self._estimate_end(progress.step, progress.clock_seconds / progress.step)
            if end > progress.step:
                self._set_end(progress.step, end)

    @property
    def end(self) -> int:
        """The number of updates after which the learning rate has decayed."""
        return self.progress.aims[-1][1]

    def next_factors(self, step: int, count: int) -> np.ndarray:
        return decay_factors(self.progress.aims, np.arange(step, step + count))

    def count_updates(self, updates: int, seconds: float) -> None:
        fading = math.exp(-seconds / (AVERAGING_WINDOW * self.budget_seconds))
        self._recent_updates = fading * self._recent_updates + updates
        self._recent_seconds = fading * self._recent_seconds + seconds

    def count_validation(self, seconds: float) -> None:
        self._validation_seconds = [self._validation_seconds[-1], seconds]

    def adjust(self, step: int) -> None:
        """Moves the end point if the speed has drifted. Every process must call it."""
        is_replaying = step < self.progress.aims[-1][0]
        if is_replaying or step >= self.end:
            return
        seconds_per_update = 0.0
        if self._recent_updates:
            validating = min(self._validation_seconds) / self.period
            seconds_per_update = self._recent_seconds / self._recent_updates + validating
        # At least one update is left, so that the last one is at the minimum learning rate.
        end = max(self._estimate_end(step, seconds_per_update), step + 1)
        if abs(end - self.end) > MAX_DRIFT * (self.end - step):
            self._set_end(step, end)

    def record(self, step: int) -> None:
        """Notes for a checkpoint how far the schedule was followed, and how long that took."""
        if step >= self.progress.aims[-1][0]:
            self._set_end(step, self.end)
        seconds = time.monotonic() - self.started
        if step >= self.end and self.end != self.latest_end:  # The time ended the decay.
            seconds = max(seconds, self.budget_seconds)
        self.progress.clock_seconds = seconds

    def _estimate_end(self, step: int, seconds_per_update: float) -> int:
        """Returns the earliest end that any process expects. A speed of 0 is not known yet."""
        seconds_left = max(self.started + self.budget_seconds - time.monotonic(), 0)
        if seconds_per_update:
            end = step + math.ceil(seconds_left / seconds_per_update)
        else:
            end = self.end if seconds_left else step
        return distributed.all_min(min(end, self.latest_end))

    def _set_end(self, step: int, end: int) -> None:
        ends = self.progress.aims
        if len(ends) > 1 and ends[-1][1] == ends[-2][1]:
            ends = ends[:-1]  # That entry only said how far the schedule had been followed.
        self.progress.aims = (*ends, (step, end))
