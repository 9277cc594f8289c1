"""The loop over epochs and updates."""

import itertools
import math
import time
from collections import deque
from collections.abc import Iterator

import jax
import numpy as np
from tqdm import tqdm

from batch import Batch
from errors import Diverged, Interrupted
from training import distributed
from training.engine import Engine
from training.journal import NullJournal
from training.progress import Progress, last_step
from training.settings import Training
from training.signals import StopRequest
from training.step import Report, State

SAVE_SECONDS = 300
DIVERGED_FACTOR = 3  # a loss has blown up at this many times that of guessing
DIVERGED_STEPS = 100  # so many such updates in a row are divergence; fewer are a spike


class Loop:
    def __init__(
        self,
        engine: Engine,
        settings: Training,
        journal: NullJournal,
        stop: StopRequest,
        state: State,
        progress: Progress,
    ) -> None:
        self.engine, self.settings, self.journal, self.stop = engine, settings, journal, stop
        self.state, self.progress = state, progress
        self.batches = engine.problem.train
        self.last_step = last_step(settings, len(self.batches))
        self.patience = min(DIVERGED_STEPS, self.last_step // 2 + 1)
        self._pending: deque[tuple[Report, list[int]]] = deque()
        self._under_way = False
        self._saved_step = progress.step
        self._saved_at = self._clock = time.perf_counter()

    def run(self) -> None:
        steps = len(self.batches)
        while not self.progress.finished(self.settings, steps):
            epoch = self.progress.step // steps + 1
            if number := distributed.all_max(self.stop.signal_number):
                if self._saved_step != self.progress.step:  # the last epoch ended in a spike
                    self._save(self._fetch())
                raise _interrupted(number, self.progress)
            self._train_epoch(epoch)
            self._end_epoch(epoch)

    def _train_epoch(self, epoch: int) -> None:
        progress, step = self.progress, self.progress.step
        start = step % len(self.batches)
        end = min(step - start + len(self.batches), self.last_step)
        if start == 0:
            progress.begin_epoch()
            self.state = self.state._replace(carry=self.engine.zero_carry(self.batches.columns))
        batches = self.batches.epoch((self.settings.seed, epoch), start)
        self._clock, self.engine.compile_seconds = time.perf_counter(), 0.0
        with tqdm(
            desc=f"epoch {epoch}",
            initial=start,
            total=start + max(end - step, 0),
            leave=False,
            disable=None if distributed.is_leader() else True,
        ) as bar:
            for group in self._groups(batches, step, end):
                self._dispatch(group)
                step += len(group)
                if progress.tokens:
                    loss = progress.nats / progress.tokens
                    bar.set_postfix_str(f"rate {progress.lr_end:.3g}, loss {loss:.3f}", False)
                bar.update(len(group))
                if step < end:
                    self._between_updates(step, len(group))
            self._collect(keep=0)

    def _groups(self, batches: Iterator[Batch], step: int, end: int) -> Iterator[list[Batch]]:
        """Full dispatches where they fit before the next save, and single updates elsewhere."""
        every, full = self.settings.checkpoint_every, self.engine.steps_per_dispatch
        while step < end:
            room = min(end - step, every - step % every) if every else end - step
            group = list(itertools.islice(batches, full if room >= full else 1))
            step += len(group)
            yield group

    def _dispatch(self, group: list[Batch]) -> None:
        tokens = [int((batch["targets"] >= 0).sum()) for batch in group]
        sent = self.engine.send(group)  # while the device is still at the last ones
        self._collect(keep=self.engine.backlog)
        self.state, report = self.engine.update(self.state, sent)
        self._pending.append((report, tokens))
        if not self._under_way:
            self._collect(keep=0)
            self.journal.first_update()
            self._under_way = True

    def _collect(self, keep: int) -> None:
        """Waits for all but the newest `keep` dispatches, and counts them."""
        progress = self.progress
        while len(self._pending) > keep:
            report, counts = self._pending.popleft()
            for nats, rate, tokens in zip(*map(np.asarray, report), counts, strict=True):
                blown_up = nats > DIVERGED_FACTOR * self.engine.problem.guessing_loss * tokens
                progress.diverged_steps = progress.diverged_steps + 1 if blown_up else 0
                progress.add(float(nats), tokens, float(rate))
                if not math.isfinite(nats) or progress.diverged_steps >= self.patience:
                    raise _diverged(f"the loss is {nats / tokens:.4g}", progress)
        now = time.perf_counter()
        progress.seconds += now - self._clock
        progress.compile_seconds += self.engine.compile_seconds
        self._clock, self.engine.compile_seconds = now, 0.0

    def _between_updates(self, step: int, dispatched: int) -> None:
        every = self.settings.checkpoint_every
        due, number = bool(every) and step % every == 0, 0
        if distributed.syncs_at(step, dispatched):
            overdue = int(time.perf_counter() - self._saved_at > SAVE_SECONDS)
            # One collective carries both: the signal's number, and in its lowest bit `overdue`.
            number, overdue = divmod(distributed.all_max(2 * self.stop.signal_number + overdue), 2)
            due = due or bool(number or overdue)
        if due:
            self.stop.announce()
            self._collect(keep=0)
            # While the loss has blown up, keep the older checkpoint: the run may be diverging.
            if number or not self.progress.diverged_steps:
                self._save(self._fetch())
        if number:
            raise _interrupted(number, self.progress)

    def _end_epoch(self, epoch: int) -> None:
        started, valid = time.perf_counter(), self.engine.problem.valid
        state = self._fetch()
        loss = self.engine.evaluate(self.state.params, valid) if valid else None
        if loss is not None and not math.isfinite(loss):
            raise _diverged(f"the validation loss is {loss}", self.progress)
        progress, steps = self.progress, len(self.batches)
        partial = progress.step % steps > 0
        is_best = progress.record(epoch, loss, time.perf_counter() - started, partial)
        if progress.finished(self.settings, steps) or not progress.diverged_steps:
            self._save(state)
        self.journal.epoch(progress, state.params, is_best)

    def _fetch(self) -> State:
        state = self.engine.fetch(self.state)
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(state)):
            raise _diverged("some weights are not finite", self.progress)
        return state

    def _save(self, state: State) -> None:
        self.journal.save(state, self.progress)
        self._saved_step, self._saved_at = self.progress.step, time.perf_counter()


def _diverged(symptom: str, progress: Progress) -> Diverged:
    return Diverged(
        f"training diverged at update {progress.step:,}: {symptom}. Saved models are intact; "
        "lower --learningRate, or set --cutoffNorm"
    )


def _interrupted(number: int, progress: Progress) -> Interrupted:
    return Interrupted(number, f"saved after update {progress.step:,}. Continue with --resume")
