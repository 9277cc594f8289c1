"""The loop over epochs and updates."""

import itertools
import math
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import replace

import jax
import numpy as np
from tqdm import tqdm

from rnn7.data.batch import Batch, count_targets
from rnn7.storage.run_folder import Record
from rnn7.system import callbacks, console
from rnn7.system.errors import Diverged, Interrupted
from rnn7.system.signals import StopRequest
from rnn7.tasks.auto import about
from rnn7.training import curve, distributed
from rnn7.training.clock import Clock
from rnn7.training.engine import Engine
from rnn7.training.logger import Logger, NullLogger
from rnn7.training.progress import Progress, last_limit, last_step
from rnn7.training.schedule import decay_note, idle_note
from rnn7.training.settings import Training
from rnn7.training.step import Report, State

SAVE_SECONDS = 300
PACE_SECONDS = 3  # of updates, from which the end of a run is foreseen
LONG_SECONDS = 60  # a run with more than so long to go says how long
DIVERGED_FACTOR = 3  # a loss has blown up at this many times that of guessing
DIVERGED_STEPS = 100  # so many such updates in a row are divergence; fewer are a spike


class Loop:
    def __init__(
        self,
        engine: Engine,
        settings: Training,
        logger: Logger | NullLogger,
        stop: StopRequest,
        state: State,
        progress: Progress,
        started: float = console.STARTED,
    ) -> None:
        self.engine, self.settings, self.logger, self.stop = engine, settings, logger, stop
        self.state, self.progress = state, progress
        self.batches = engine.problem.train
        self.last_step = last_step(settings, len(self.batches))
        self.most_diverged = min(DIVERGED_STEPS, self.last_step // 2 + 1)
        self._pending: deque[tuple[Report, list[int]]] = deque()
        self.deadline = started + (settings.max_time or math.inf)  # a monotonic time
        self._out_of_time = self._under_way = False
        self._pace: tuple[int, float] | None = (0, 0.0)
        self._decay_noted = False
        self.clock = None
        if settings.rate.saturate_time:
            period = min(len(self.batches), settings.valid_every or len(self.batches))
            self.clock = Clock(settings.rate, progress, period, started)
        # Such a run ends at an update that its record holds, so that it can be repeated.
        self._ends_with_decay = bool(
            self.clock
            and self.clock.seconds == settings.max_time
            and progress.step < self.clock.end
        )
        self._saved_step = progress.step
        self._saved_at = self._clock = time.perf_counter()

    def run(self) -> str:
        """Returns the flag that ended it."""
        settings, progress, steps = self.settings, self.progress, len(self.batches)
        if limit := progress.stopped_by(settings, steps):
            return limit
        if self.clock and progress.step >= self.clock.end and not settings.rate.min_lr:
            self.logger.note("Note: the rate is 0, and nothing is learnt; raise --saturateTime")
        self.logger.go_on(progress)
        self.logger.note(idle_note(settings.rate, steps, self.last_step))
        if note := decay_note(settings.rate, steps, self.last_step, last_limit(settings, steps)):
            self.logger.note(note)
            self._decay_noted = True
        while not (limit := progress.stopped_by(settings, steps)):
            epoch = progress.step // steps + 1
            if number := distributed.all_max(self.stop.signal_number):
                if self._saved_step != progress.step:  # the last epoch ended in a spike
                    self._save(self._fetch())
                raise _interrupted(number, progress)
            if self._out_of_time:
                limit = "maxTime"
                break
            self._train_epoch(epoch)
            self._end_epoch(epoch)
        if self.clock and limit != "maxTries":  # only now is it known where the decay was to end
            aimed = replace(settings.rate, saturate_step=self.clock.end, saturate_time=0.0)
            self.logger.note(decay_note(aimed, steps, progress.step, limit))
        return limit

    def _train_epoch(self, epoch: int) -> None:
        progress, step = self.progress, self.progress.step
        start = step % len(self.batches)
        end = min(step - start + len(self.batches), self.last_step)
        if start == 0:
            progress.begin_epoch()
            self.state = self.state._replace(carry=self.engine.zero_carry(self.batches.batch_size))
        batches = self.batches.epoch((self.settings.seed, epoch), start)
        self._clock, self.engine.compile_seconds = time.perf_counter(), 0.0
        with tqdm(
            desc=f"epoch {epoch}",
            initial=start,
            total=start + max(end - step, 0),
            leave=False,
            disable=None if distributed.is_leader() and callbacks.current().wants_bars else True,
        ) as bar:
            for group in self._groups(batches, step, end):
                self._dispatch(group, step)
                step += len(group)
                loss = progress.nats / progress.tokens if progress.tokens else None
                if loss is not None:
                    bar.set_postfix_str(f"rate {progress.lr_end:.3g}, loss {loss:.3f}", False)
                bar.update(len(group))
                callbacks.current().on_update(step, self.last_step, loss)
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
            if self.clock and step < self.clock.end:
                room = min(room, self.clock.end - step)
            most = self.engine.steps_per_dispatch if self._under_way else 1
            group = list(itertools.islice(batches, min(room, most)))
            step += len(group)
            yield group

    def _dispatch(self, group: list[Batch], step: int) -> None:
        targets = [count_targets(batch, self.engine.problem.fields) for batch in group]
        left = self.clock.shares(step, len(group)) if self.clock else None
        sent = self.engine.send(group, left)  # while the device is still at the last ones
        self._collect(keep=self.engine.backlog)
        self.state, report = self.engine.update(self.state, sent)
        self._pending.append((report, targets))
        if not self._under_way:
            self._collect(keep=0)
            self.logger.first_update()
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
                    self.logger.line(progress, progress.line(len(self.batches), {}))
                blown_up = (
                    total
                    > DIVERGED_FACTOR
                    * self.engine.problem.config.preprocessor.chance_loss
                    * targets
                )
                progress.diverged_steps = progress.diverged_steps + 1 if blown_up else 0
                progress.add(total, targets, rate, seconds)
                if not math.isfinite(total) or progress.diverged_steps >= self.most_diverged:
                    raise _diverged(f"the loss is {total / targets:.4g}", progress)
            self._foresee(len(counts), seconds * len(counts))
            if self.clock and self._under_way:  # the first update is slow
                self.clock.count(len(counts), seconds * len(counts))

    def _tick(self) -> float:
        """Counts the seconds since the last tick, and returns those not spent on compiling."""
        now, compiling = time.perf_counter(), self.engine.compile_seconds
        elapsed, self._clock, self.engine.compile_seconds = now - self._clock, now, 0.0
        self.progress.seconds += elapsed
        self.progress.compile_seconds += compiling
        return elapsed - compiling

    def _foresee(self, updates: int, seconds: float) -> None:
        """Once the pace is known, says how long is left, or if --maxTime cuts the decay short."""
        if self._pace is None:
            return
        updates, seconds = self._pace = self._pace[0] + updates, self._pace[1] + seconds
        left = max(self.deadline - time.monotonic(), 0)
        if seconds < min(PACE_SECONDS, left):
            return
        self._pace, needed = None, (self.last_step - self.progress.step) * seconds / updates
        if needed > left and not self._decay_noted:
            end = int(float(f"{self.progress.step + int(left * updates / seconds):.2g}"))
            self.logger.note(decay_note(self.settings.rate, len(self.batches), end, "maxTime"))
        elif LONG_SECONDS < needed < left:
            self.logger.note(f"At this pace the updates will take {about(needed)} more")

    def _between_updates(self, epoch: int, step: int, dispatched: int) -> None:
        every = self.settings.checkpoint_every
        due, number = bool(every) and step % every == 0, 0
        decayed = self.clock is not None and step == self.clock.end
        if distributed.syncs_at(step, dispatched) or decayed:
            if self.clock:
                self.clock.steer(step)
            late = self._is_late(step)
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

    def _is_late(self, step: int) -> bool:
        if self.clock and self._ends_with_decay:
            if step < self.clock.end:
                return False
            if self.clock.end != self.clock.latest:
                return True
        return time.monotonic() >= self.deadline

    def _validates_at(self, step: int) -> bool:
        return any(
            step % every == 0 for every in (len(self.batches), self.settings.valid_every) if every
        )

    def _end_epoch(self, epoch: int) -> None:
        """Or as much of it as the run's limits allow."""
        self._out_of_time |= bool(distributed.all_max(self._is_late(self.progress.step)))
        self._validate(epoch, ends_epoch=True)
        if self.clock:
            self.clock.steer(self.progress.step)
        callbacks.current().on_epoch_end(self.progress.history[-1])

    def _validate(self, epoch: int, ends_epoch: bool) -> None:
        """Ranks the model, and saves it. With no validation data it goes by the training loss."""
        started, progress, steps = time.perf_counter(), self.progress, len(self.batches)
        state = self._fetch()
        loss, metrics = self._held_out(state)
        seconds, provisional = time.perf_counter() - started, not self._validates_at(progress.step)
        validation = {} if loss is None else {"valid_loss": loss} | metrics
        if ends_epoch:
            is_best = progress.record(
                epoch,
                loss,
                seconds,
                provisional,
                metrics,
                self.engine.problem.config.preprocessor.has_perplexity,
            )
        else:
            progress.valid_seconds += seconds
            is_best = progress.rank({"epoch": epoch, "step": progress.step} | validation)
        ends_run = self._out_of_time or progress.finished(self.settings, steps)
        line: Record = {}
        if progress.window.tokens and (validation or ends_run):
            provisional |= not validation
            self.logger.line(progress, line := progress.line(steps, validation, provisional))
        self.logger.keep(progress, state.params)
        if ends_run or not progress.diverged_steps:
            self._save(state)
        if ends_epoch:
            self.logger.epoch(progress, state.params, is_best)
        else:
            self.logger.validation(progress, state.params, is_best, line)
        if self.clock:
            self.clock.count_pause(time.perf_counter() - started)

    def _held_out(self, state: State) -> tuple[float | None, Record]:
        problem = self.engine.problem
        if problem.valid is None:
            return None, {}
        if not math.isfinite(loss := self.engine.evaluate(self.state.params, problem.valid)):
            raise _diverged(f"the validation loss is {loss}", self.progress)
        wanted = self.settings.select_by != "loss" or not problem.task.decodes
        return loss, self.engine.validation_metrics(state.params) if wanted else {}

    def _fetch(self) -> State:
        state = self.engine.fetch(self.state)
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(state)):
            raise _diverged("some weights are not finite", self.progress)
        return state

    def _save(self, state: State) -> None:
        if self.clock:
            self.clock.record(self.progress.step)
        self.logger.save(state, self.progress)
        self._saved_step, self._saved_at = self.progress.step, time.perf_counter()


def _diverged(symptom: str, progress: Progress) -> Diverged:
    return Diverged(
        f"training diverged at update {progress.step:,}: {symptom}. Saved models are intact; "
        "lower --learningRate, or set --cutoffNorm"
    )


def _interrupted(number: int, progress: Progress) -> Interrupted:
    return Interrupted(number, f"saved after update {progress.step:,}. Continue with --resume")
