"""--saturateTime: the rate falls straight towards the update at which the time will run out.

That update is foreseen from the pace, and again when the pace drifts. So a few whole numbers
record the schedule, and they give the same rates on any machine.
"""

import math
import time

import numpy as np

from rnn7.training import distributed
from rnn7.training.progress import Progress
from rnn7.training.settings import DecayEnds, LearningRate

NEVER = 2**31 - 1  # the aim while the pace is unknown
DRIFT = 0.04  # of the updates that are left; a smaller change leaves the aim as it is
MEMORY = 0.1  # of --saturateTime: about so much of the past makes the pace


def shares_left(aims: DecayEnds, steps: np.ndarray) -> np.ndarray:
    """Of the fall, after so many updates. The last update before an aim is at the floor."""
    found, (start, end, share) = np.ones(len(steps)), (0, 0, 1.0)

    def line(step: np.ndarray | int) -> np.ndarray:
        return share * np.maximum(end - 1 - np.asarray(step), 0) / max(end - 1 - start, 1)

    for step, aim in aims:
        if aim != end:  # once a fall is over, a later aim is a line from the run's start
            start, end, share = (step, aim, float(line(step))) if step < end else (0, aim, 1.0)
            found = np.where(steps >= step, line(steps), found)
    return found.astype(np.float32)


class Clock:
    """It keeps its record in `progress`, and counts the time of a run's earlier commands too."""

    def __init__(self, rate: LearningRate, progress: Progress, period: int, started: float) -> None:
        """`period` is the updates between two validations, and `started` a monotonic time."""
        self.progress, self.period = progress, period
        self.seconds, self.latest = rate.saturate_time, rate.saturate_step or NEVER
        self.started = started - progress.clock_seconds
        self.pauses = [0.0]  # the seconds of the last validations; the first also compiles
        self._updates = self._spent = 0.0  # lately
        if not progress.aims:
            progress.aims = rate.saturate_aims or ((progress.step, self.latest),)
        elif progress.step >= self.end:  # a resume may have given it longer
            pace = progress.clock_seconds / progress.step
            if (end := self._foreseen(progress.step, pace)) > progress.step:
                self._aim(progress.step, end)

    @property
    def end(self) -> int:
        """The updates that will have been done when the rate has fallen."""
        return self.progress.aims[-1][1]

    def shares(self, step: int, count: int) -> np.ndarray:
        """For the next updates."""
        return shares_left(self.progress.aims, np.arange(step, step + count))

    def count(self, updates: int, seconds: float) -> None:
        fading = math.exp(-seconds / (MEMORY * self.seconds))
        self._updates = fading * self._updates + updates
        self._spent = fading * self._spent + seconds

    def count_pause(self, seconds: float) -> None:
        self.pauses = [self.pauses[-1], seconds]

    def steer(self, step: int) -> None:
        """Aims anew if need be, but never within a record. Every process must call it."""
        if self.progress.aims[-1][0] <= step < self.end:
            pace = self._updates and self._spent / self._updates + min(self.pauses) / self.period
            end = max(self._foreseen(step, pace), step + 1)  # which is at the floor
            if abs(end - self.end) > DRIFT * (self.end - step):
                self._aim(step, end)

    def record(self, step: int) -> None:
        """Marks the schedule as followed so far, for a checkpoint."""
        if step >= self.progress.aims[-1][0]:
            self._aim(step, self.end)
        ran_out = step >= self.end != self.latest
        self.progress.clock_seconds = max(time.monotonic() - self.started, ran_out * self.seconds)

    def _foreseen(self, step: int, pace: float) -> int:
        """The soonest end that any process expects. A `pace` of 0 is not known yet."""
        left = max(self.started + self.seconds - time.monotonic(), 0)
        end = step + math.ceil(left / pace) if pace else self.end if left else step
        return -distributed.all_max(-min(end, self.latest))

    def _aim(self, step: int, end: int) -> None:
        aims = self.progress.aims
        is_mark = len(aims) > 1 and aims[-1][1] == aims[-2][1]
        self.progress.aims = (*aims[: len(aims) - is_mark], (step, end))
