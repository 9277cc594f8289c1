"""The loop over epochs and updates."""

import itertools
import math
import time
from collections import deque
from collections.abc import Iterator

import jax
import numpy as np
from tqdm import tqdm

from errors import Diverged, Interrupted
from training import team
from training.engine import Engine
from training.journal import Silent
from training.problem import Batch
from training.progress import Progress, last_step
from training.settings import Training
from training.signals import StopRequest
from training.step import Report, State

SAVE_SECONDS = 300
WILD_FACTOR = 3  # a loss is wild at this many times that of guessing
WILD_STEPS = 100  # in a row make divergence; fewer are a spike


class Loop:
    def __init__(
        self,
        engine: Engine,
        settings: Training,
        journal: Silent,
        stop: StopRequest,
        state: State,
        progress: Progress,
    ) -> None:
        self.engine, self.settings, self.journal, self.stop = engine, settings, journal, stop
        self.state, self.progress = state, progress
        self.batches = engine.problem.train
        self.last_step = last_step(settings, len(self.batches))
        self.patience = min(WILD_STEPS, self.last_step // 2 + 1)
        self._pending: deque[tuple[Report, list[int]]] = deque()
        self._under_way = False
        self._saved_at = self._clock = time.perf_counter()

    def run(self) -> None:
        steps = len(self.batches)
        while not self.progress.finished(self.settings, steps):
            epoch = self.progress.step // steps + 1
            if number := team.highest(self.stop.signal_number):  # the last epoch's save stands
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
            disable=None if team.leads() else True,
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
                wild = nats > WILD_FACTOR * self.engine.problem.guessing_loss * tokens
                progress.wild_steps = progress.wild_steps + 1 if wild else 0
                progress.add(float(nats), tokens, float(rate))
                if not math.isfinite(nats) or progress.wild_steps >= self.patience:
                    raise _diverged(f"the loss is {nats / tokens:.4g}", progress)
        now = time.perf_counter()
        progress.seconds += now - self._clock
        progress.compile_seconds += self.engine.compile_seconds
        self._clock, self.engine.compile_seconds = now, 0.0

    def _between_updates(self, step: int, dispatched: int) -> None:
        every = self.settings.checkpoint_every
        due, number = bool(every) and step % every == 0, 0
        if team.votes_at(step, dispatched):
            overdue = time.perf_counter() - self._saved_at > SAVE_SECONDS
            vote = team.highest(2 * self.stop.signal_number + overdue)
            due, number = due or bool(vote), vote // 2
        if due:
            self.stop.announce()
            self._collect(keep=0)
            if number or not self.progress.wild_steps:  # a spike may yet turn out to be the end
                self._save(self._fetch())
        if number:
            raise _interrupted(number, self.progress)

    def _end_epoch(self, epoch: int) -> None:
        started, valid = time.perf_counter(), self.engine.problem.valid
        state = self._fetch()
        loss = self.engine.evaluate(self.state.params, valid) if valid else None
        if loss is not None and not math.isfinite(loss):
            raise _diverged(f"the validation loss is {loss}", self.progress)
        is_best = self.progress.record(epoch, loss, time.perf_counter() - started)
        # `best` goes first: a run killed between the two repeats this epoch, and loses nothing.
        self.journal.epoch(self.progress, state.params, is_best)
        finished = self.progress.finished(self.settings, len(self.batches))
        if finished or team.highest(self.stop.signal_number) or not self.progress.wild_steps:
            self._save(state)

    def _fetch(self) -> State:
        state = self.engine.fetch(self.state)
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(state)):
            raise _diverged("some weights are not finite", self.progress)
        return state

    def _save(self, state: State) -> None:
        self.journal.save(state, self.progress)
        self._saved_at = time.perf_counter()


def _diverged(symptom: str, progress: Progress) -> Diverged:
    return Diverged(
        f"training diverged at update {progress.step:,}: {symptom}. Saved models are intact; "
        "lower --learningRate, or set --cutoffNorm"
    )


def _interrupted(number: int, progress: Progress) -> Interrupted:
    return Interrupted(number, f"saved after update {progress.step:,}. Continue with --resume")
