"""The loop over epochs and updates."""

import itertools
import math
import time
from collections import deque
from collections.abc import Iterator

import jax
import numpy as np
from tqdm import tqdm

from data.batch import Batch, count_targets
from storage.run_folder import Record
from system import console
from system.errors import Diverged, Interrupted
from system.signals import StopRequest
from training import curve, distributed
from training.engine import Engine
from training.journal import Journal, NullJournal
from training.progress import Progress, last_limit, last_step
from training.schedule import decay_note
from training.settings import Training
from training.step import Report, State

SAVE_SECONDS = 300
PACE_SECONDS = 3  # of updates, from which the end of --maxTime is foreseen
DIVERGED_FACTOR = 3  # a loss has blown up at this many times that of guessing
DIVERGED_STEPS = 100  # so many such updates in a row are divergence; fewer are a spike


class Loop:
    def __init__(
        self,
        engine: Engine,
        settings: Training,
        journal: Journal | NullJournal,
        stop: StopRequest,
        state: State,
        progress: Progress,
        started: float = console.STARTED,
    ) -> None:
        self.engine, self.settings, self.journal, self.stop = engine, settings, journal, stop
        self.state, self.progress = state, progress
        self.batches = engine.problem.train
        self.last_step = last_step(settings, len(self.batches))
        self.most_diverged = min(DIVERGED_STEPS, self.last_step // 2 + 1)
        self._pending: deque[tuple[Report, list[int]]] = deque()
        self.deadline = started + (settings.max_time or math.inf)  # a monotonic time
        self._out_of_time = self._under_way = False
        self._pace: tuple[int, float] | None = (0, 0.0) if settings.max_time else None
        self._saved_step = progress.step
        self._saved_at = self._clock = time.perf_counter()

    def run(self) -> str:
        """Returns the flag that ended it."""
        settings, progress, steps = self.settings, self.progress, len(self.batches)
        if limit := progress.stopped_by(settings, steps):
            return limit
        self.journal.go_on(progress)
        if note := decay_note(settings.rate, steps, self.last_step, last_limit(settings, steps)):
            self.journal.note(note)
            self._pace = None
        while not (limit := progress.stopped_by(settings, steps)):
            epoch = progress.step // steps + 1
            if number := distributed.all_max(self.stop.signal_number):
                if self._saved_step != progress.step:  # the last epoch ended in a spike
                    self._save(self._fetch())
                raise _interrupted(number, progress)
            if self._out_of_time:
                return "maxTime"
            self._train_epoch(epoch)
            self._end_epoch(epoch)
        return limit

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
                    self._between_updates(epoch, step, len(group))
                if self._out_of_time:
                    break
            self._collect(keep=0)

    def _groups(self, batches: Iterator[Batch], step: int, end: int) -> Iterator[list[Batch]]:
        """Dispatches, none of which goes past a pause."""
        periods = self.settings.checkpoint_every, self.settings.valid_every
        while step < end:
            room = min([end - step, *(every - step % every for every in periods if every)])
            most = self.engine.steps_per_dispatch if self._under_way else 1
            group = list(itertools.islice(batches, min(room, most)))
            step += len(group)
            yield group

    def _dispatch(self, group: list[Batch]) -> None:
        targets = [count_targets(batch, self.engine.problem.fields) for batch in group]
        sent = self.engine.send(group)  # while the device is still at the last ones
        self._collect(keep=self.engine.backlog)
        self.state, report = self.engine.update(self.state, sent)
        self._pending.append((report, targets))
        if not self._under_way:
            self._collect(keep=0)
            self.journal.first_update()
            self._under_way = True

    def _collect(self, keep: int) -> None:
        """Waits for all but the newest `keep` dispatches, and counts them."""
        progress = self.progress
        while len(self._pending) > keep:
            report, counts = self._pending.popleft()
            results = list(zip(*(np.asarray(it).tolist() for it in report), counts, strict=False))
            seconds = self._tick() / len(counts)
            for total, rate, targets in results:
                # Only now is it sure that no validation has its own line for the update before.
                if curve.is_due(progress.step) and progress.window.tokens:
                    self.journal.line(progress, progress.line(len(self.batches), {}))
                blown_up = total > DIVERGED_FACTOR * self.engine.problem.guessing_loss * targets
                progress.diverged_steps = progress.diverged_steps + 1 if blown_up else 0
                progress.add(total, targets, rate, seconds)
                if not math.isfinite(total) or progress.diverged_steps >= self.most_diverged:
                    raise _diverged(f"the loss is {total / targets:.4g}", progress)
            self._foresee(len(counts), seconds * len(counts))

    def _tick(self) -> float:
        """Counts the seconds since the last tick, and returns those not spent on compiling."""
        now, compiling = time.perf_counter(), self.engine.compile_seconds
        elapsed, self._clock, self.engine.compile_seconds = now - self._clock, now, 0.0
        self.progress.seconds += elapsed
        self.progress.compile_seconds += compiling
        return elapsed - compiling

    def _foresee(self, updates: int, seconds: float) -> None:
        """Once the pace is known, says if --maxTime will come long before the rate has decayed."""
        if self._pace is None:
            return
        updates, seconds = self._pace = self._pace[0] + updates, self._pace[1] + seconds
        left = max(self.deadline - time.monotonic(), 0)
        if seconds >= min(PACE_SECONDS, left):
            end, self._pace = self.progress.step + int(left * updates / seconds), None
            end = int(float(f"{end:.2g}"))
            self.journal.note(decay_note(self.settings.rate, len(self.batches), end, "maxTime"))

    def _between_updates(self, epoch: int, step: int, dispatched: int) -> None:
        every = self.settings.checkpoint_every
        due, number = bool(every) and step % every == 0, 0
        if distributed.syncs_at(step, dispatched):
            late = time.monotonic() >= self.deadline
            overdue = time.perf_counter() - self._saved_at > SAVE_SECONDS
            number, late, overdue = distributed.each_max(self.stop.signal_number, late, overdue)
            due = due or bool(number or overdue)
            self._out_of_time = bool(late) and not number
            if self._out_of_time:
                return
        if self._validates_at(step):
            self._collect(keep=0)
            self._validate(epoch, ends_epoch=False)
            self._clock = time.perf_counter()
        elif due:
            self.stop.announce()
            self._collect(keep=0)
            # While the loss has blown up, keep the older checkpoint: the run may be diverging.
            if not self.progress.diverged_steps:
                self._save(self._fetch())
        if number:
            if self._saved_step != step:
                self._save(self._fetch())
            raise _interrupted(number, self.progress)

    def _validates_at(self, step: int) -> bool:
        return any(
            step % every == 0 for every in (len(self.batches), self.settings.valid_every) if every
        )

    def _end_epoch(self, epoch: int) -> None:
        """Or as much of it as the run's limits allow."""
        self._out_of_time |= bool(distributed.all_max(int(time.monotonic() >= self.deadline)))
        self._validate(epoch, ends_epoch=True)

    def _validate(self, epoch: int, ends_epoch: bool) -> None:
        """Ranks the model, and saves it. With no validation data it goes by the training loss."""
        started, progress, steps = time.perf_counter(), self.progress, len(self.batches)
        state = self._fetch()
        loss, measures = self._held_out(state)
        seconds, provisional = time.perf_counter() - started, not self._validates_at(progress.step)
        validation = {} if loss is None else {"valid_loss": loss} | measures
        if ends_epoch:
            is_best = progress.record(
                epoch, loss, seconds, provisional, measures, self.engine.problem.has_perplexity
            )
        else:
            progress.valid_seconds += seconds
            is_best = progress.rank({"epoch": epoch, "step": progress.step} | validation)
        ends_run = self._out_of_time or progress.finished(self.settings, steps)
        line: Record = {}
        if progress.window.tokens and (validation or ends_run):
            provisional |= not validation
            self.journal.line(progress, line := progress.line(steps, validation, provisional))
        self.journal.keep(progress, state.params)
        if ends_run or not progress.diverged_steps:
            self._save(state)
        if ends_epoch:
            self.journal.epoch(progress, state.params, is_best)
        else:
            self.journal.validation(progress, state.params, is_best, line)

    def _held_out(self, state: State) -> tuple[float | None, Record]:
        problem = self.engine.problem
        if problem.valid is None:
            return None, {}
        if not math.isfinite(loss := self.engine.evaluate(self.state.params, problem.valid)):
            raise _diverged(f"the validation loss is {loss}", self.progress)
        wanted = self.settings.select_by != "loss"
        return loss, self.engine.measure(state.params, "valid") if wanted else {}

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
