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
from rnn7.system import callbacks
from rnn7.system.errors import Diverged, Interrupted
from rnn7.system.signals import StopRequest
from rnn7.tasks.auto import about
from rnn7.training import distributed
from rnn7.training.clock import Clock
from rnn7.training.engine import Engine
from rnn7.training.logger import Logger, NullLogger
from rnn7.training.progress import Progress, is_logged
from rnn7.training.schedule import short_run_note, zero_lr_note
from rnn7.training.settings import Training
from rnn7.training.step import Report, State

SAVE_SECONDS = 300
TIMING_SECONDS = 3  # The length of a run is estimated from so many seconds of updates.
LONG_SECONDS = 60  # A run that has longer than this to go says how long.
DIVERGED_FACTOR = 3  # A loss has blown up when it is this many times that of guessing.
DIVERGED_STEPS = 100  # So many such updates in a row are divergence, and fewer are a spike.


class Loop:
    def __init__(
        self,
        engine: Engine,
        settings: Training,
        logger: Logger | NullLogger,
        stop: StopRequest,
        state: State,
        progress: Progress,
        started: float,
    ) -> None:
        self.engine, self.settings, self.logger, self.stop = engine, settings, logger, stop
        self.state, self.progress = state, progress
        self.batches = engine.problem.train
        self.last_step, self.last_limit = settings.step_limit(len(self.batches))
        self.max_diverged_steps = min(DIVERGED_STEPS, self.last_step // 2 + 1)
        self.deadline = started + (settings.max_time or math.inf)  # This is a monotonic time.
        self._pending: deque[tuple[Report, list[int]]] = deque()  # With each batch's targets.
        self._out_of_time = self._has_updated = self._noted_short_run = False
        self._timed: tuple[int, float] | None = (0, 0.0)  # The first updates, and their seconds.
        self.clock = None
        self._ends_with_decay = False
        if settings.rate.saturate_time:
            period = min(len(self.batches), settings.valid_every or len(self.batches))
            rate = settings.rate
            if rate.saturate_epoch:  # A single update at the minimum would learn nothing.
                rate = replace(rate, saturate_step=max(rate.decay_steps(len(self.batches)), 2))
            self.clock = Clock(rate, progress, period, started)
            # Such a run ends at an update that flags.txt records, so that it can be repeated.
            self._ends_with_decay = (
                settings.rate.saturate_time == settings.max_time and progress.step < self.clock.end
            )
        self._saved_step = progress.step
        self._saved_at = self._ticked_at = time.perf_counter()

    def run(self) -> str:
        """Trains until a limit is reached, and returns the name of that limit's flag."""
        settings, progress, steps_per_epoch = self.settings, self.progress, len(self.batches)
        if limit := progress.stopped_by(settings, steps_per_epoch):
            return limit
        if self.clock and progress.step >= self.clock.end and not settings.rate.min_lr:
            self.logger.note(
                "Note: the learning rate is 0, and nothing is learnt; raise --saturateTime"
            )
        self.logger.start_training(progress)
        self.logger.note(zero_lr_note(settings.rate, steps_per_epoch, self.last_step))
        if note := short_run_note(settings.rate, steps_per_epoch, self.last_step, self.last_limit):
            self.logger.note(note)
            self._noted_short_run = True
        while not (limit := progress.stopped_by(settings, steps_per_epoch)):
            self._stop_if_signalled(distributed.all_max(self.stop.signal_number))
            if self._out_of_time:
                limit = "maxTime"
                break
            epoch = progress.step // steps_per_epoch + 1
            self._train_epoch(epoch)
            self._out_of_time |= bool(distributed.all_max(self._is_late(progress.step)))
            self._validate(epoch, ends_epoch=True)
            if self.clock:
                self.clock.adjust(progress.step)
            callbacks.current().on_epoch_end(progress.history[-1])
        if self.clock and limit != "maxTries":  # Only now is it known where the decay was to end.
            rate = replace(settings.rate, saturate_step=self.clock.end, saturate_time=0.0)
            self.logger.note(short_run_note(rate, steps_per_epoch, progress.step, limit))
        return limit

    def _train_epoch(self, epoch: int) -> None:
        """Trains on the rest of an epoch, or on as much of it as the run's limits allow."""
        progress, step = self.progress, self.progress.step
        start = step % len(self.batches)
        end = min(step - start + len(self.batches), self.last_step)
        if start == 0:
            progress.begin_epoch()
            hidden = self.engine.initial_hidden(self.batches.batch_size)
            self.state = self.state._replace(carry=hidden)
        batches = self.batches.epoch((self.settings.seed, epoch), start)
        self._ticked_at = time.perf_counter()
        self.engine.compile_seconds = 0.0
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
                    bar.set_postfix_str(f"lr {progress.lr_end:.3g}, loss {loss:.3f}", False)
                bar.update(len(group))
                callbacks.current().on_update(step, self.last_step, loss)
                if step < end:
                    self._between_updates(epoch, step, len(group))
                if self._out_of_time:
                    break
            self._collect()

    def _groups(self, batches: Iterator[Batch], step: int, end: int) -> Iterator[list[Batch]]:
        """Groups batches into dispatches, which stop at saves, validations and the decay's end."""
        periods = self.settings.checkpoint_every, self.settings.valid_every
        while step < end:
            sizes = [end - step, self.engine.steps_per_dispatch if self._has_updated else 1]
            sizes += [period - step % period for period in periods if period]
            if self.clock and step < self.clock.end:
                sizes.append(self.clock.end - step)
            group = list(itertools.islice(batches, min(sizes)))
            step += len(group)
            yield group

    def _dispatch(self, group: list[Batch], step: int) -> None:
        targets = [count_targets(batch, self.engine.problem.fields) for batch in group]
        decay_factors = self.clock.next_factors(step, len(group)) if self.clock else None
        sent = self.engine.send(group, decay_factors)  # The device is still busy with the last.
        self._collect(keep=self.engine.backlog)
        self.state, report = self.engine.update(self.state, sent)
        self._pending.append((report, targets))
        if not self._has_updated:
            self._collect()
            self.logger.first_update()
            self._has_updated = True

    def _collect(self, keep: int = 0) -> None:
        """Waits for all but the newest `keep` dispatches, and adds them to the progress."""
        progress = self.progress
        max_loss = DIVERGED_FACTOR * self.engine.problem.config.preprocessor.chance_loss
        while len(self._pending) > keep:
            report, counts = self._pending.popleft()
            losses, lrs = (np.asarray(array).tolist() for array in report)
            seconds = self._tick()
            for loss, lr, targets in zip(losses, lrs, counts, strict=False):
                # Only now is it sure that no validation has logged the update before this one.
                if is_logged(progress.step) and progress.window.tokens:
                    self.logger.step_record(progress, progress.step_record(len(self.batches)))
                has_blown_up = loss > max_loss * targets
                progress.diverged_steps = progress.diverged_steps + 1 if has_blown_up else 0
                progress.add(loss, targets, lr, seconds / len(counts))
                if not math.isfinite(loss) or progress.diverged_steps >= self.max_diverged_steps:
                    raise self._diverged(f"the loss is {loss / targets:.4g}")
            self._estimate_time(len(counts), seconds)
            if self.clock and self._has_updated:  # The first update is slow.
                self.clock.count_updates(len(counts), seconds)

    def _tick(self) -> float:
        """Counts the seconds since the last tick, and returns those not spent on compiling."""
        now = time.perf_counter()
        elapsed, compiling = now - self._ticked_at, self.engine.compile_seconds
        self.progress.seconds += elapsed
        self.progress.compile_seconds += compiling
        self._ticked_at = now
        self.engine.compile_seconds = 0.0
        return elapsed - compiling

    def _estimate_time(self, updates: int, seconds: float) -> None:
        """Says once how long the run will take, or that --maxTime will cut its decay short."""
        if self._timed is None:
            return
        updates += self._timed[0]
        seconds += self._timed[1]
        available = max(self.deadline - time.monotonic(), 0)
        if seconds < min(TIMING_SECONDS, available):
            self._timed = updates, seconds
            return
        self._timed = None
        needed = (self.last_step - self.progress.step) * seconds / updates
        if needed > available and not self._noted_short_run:
            end = self.progress.step + int(available * updates / seconds)
            end = int(float(f"{end:.2g}"))  # It is rounded to two significant digits.
            self.logger.note(short_run_note(self.settings.rate, len(self.batches), end, "maxTime"))
        elif LONG_SECONDS < needed < available:
            self.logger.note(f"At this speed the updates will take {about(needed)} more")

    def _between_updates(self, epoch: int, step: int, dispatched: int) -> None:
        """Validates, saves or stops within an epoch, if any of those is due."""
        every = self.settings.checkpoint_every
        should_save = every > 0 and step % every == 0
        signal_number = 0
        if distributed.syncs_at(step, dispatched) or (self.clock and step == self.clock.end):
            if self.clock:
                self.clock.adjust(step)
            signal_number, is_late, save_is_overdue = distributed.all_maxima(
                self.stop.signal_number,
                self._is_late(step),
                time.perf_counter() - self._saved_at > SAVE_SECONDS,
            )
            should_save |= bool(signal_number or save_is_overdue)
            self._out_of_time = bool(is_late) and not signal_number
            if self._out_of_time:
                return
        if self._validates_at(step):
            self._collect()
            self._validate(epoch, ends_epoch=False)
            self._ticked_at = time.perf_counter()
        elif should_save:
            self.stop.announce()
            self._collect()
            # While the loss has blown up, keep the older checkpoint: the run may be diverging.
            if not self.progress.diverged_steps:
                self._save(self._fetch())
        self._stop_if_signalled(signal_number)

    def _stop_if_signalled(self, signal_number: int) -> None:
        if signal_number:
            if self._saved_step != self.progress.step:  # A spike in the loss held the save back.
                self._save(self._fetch())
            outcome = f"saved after update {self.progress.step:,}. Continue with --resume"
            raise Interrupted(signal_number, outcome)

    def _is_late(self, step: int) -> bool:
        """Whether --maxTime ends the run at this step."""
        if self.clock and self._ends_with_decay:
            if step < self.clock.end:
                return False
            if self.clock.end != self.clock.latest_end:
                return True
        return time.monotonic() >= self.deadline

    def _validates_at(self, step: int) -> bool:
        periods = len(self.batches), self.settings.valid_every
        return any(step % period == 0 for period in periods if period)

    def _validate(self, epoch: int, ends_epoch: bool) -> None:
        """Ranks the model, and saves it. With no validation data it goes by the training loss."""
        started = time.perf_counter()
        progress, steps_per_epoch = self.progress, len(self.batches)
        state = self._fetch()
        loss, metrics = self._evaluate(state)
        progress.valid_seconds += time.perf_counter() - started
        is_provisional = not self._validates_at(progress.step)
        validation = {} if loss is None else {"valid_loss": loss} | metrics
        if ends_epoch:
            has_perplexity = self.engine.problem.config.preprocessor.has_perplexity
            record = progress.record_epoch(epoch, loss, metrics, has_perplexity)
        else:
            record = {"epoch": epoch, "step": progress.step} | validation
        is_best = progress.rank(record, is_provisional)
        ends_run = self._out_of_time or progress.stopped_by(self.settings, steps_per_epoch)
        if progress.window.tokens and (validation or ends_run):
            record = progress.step_record(steps_per_epoch, is_provisional or not validation)
            record |= validation
            self.logger.step_record(progress, record)
        self.logger.keep(progress, state.params)
        if ends_run or not progress.diverged_steps:
            self._save(state)
        if ends_epoch:
            self.logger.epoch(progress, state.params, is_best)
        else:
            self.logger.validation(progress, state.params, is_best, record)
        if self.clock:
            self.clock.count_validation(time.perf_counter() - started)

    def _evaluate(self, fetched: State) -> tuple[float | None, Record]:
        """Returns the validation loss and metrics, if there is validation data."""
        problem = self.engine.problem
        if problem.valid is None:
            return None, {}
        loss = self.engine.evaluate(self.state.params, problem.valid)
        if not math.isfinite(loss):
            raise self._diverged(f"the validation loss is {loss}")
        needs_metrics = self.settings.select_by != "loss" or not problem.task.decodes
        return loss, self.engine.validation_metrics(fetched.params) if needs_metrics else {}

    def _fetch(self) -> State:
        state = self.engine.fetch(self.state)
        weights = jax.tree.leaves((state.params, state.optimizer))
        if not all(np.isfinite(array).all() for array in weights):
            raise self._diverged("some weights are not finite")
        # A hidden state may be infinite on purpose, as in a recurrence in log space.
        if any(np.isnan(array).any() for array in jax.tree.leaves(state.carry)):
            raise self._diverged("the hidden state holds NaN")
        return state

    def _save(self, state: State) -> None:
        if self.clock:
            self.clock.record(self.progress.step)
        self.logger.save(self.progress, state)
        self._saved_step = self.progress.step
        self._saved_at = time.perf_counter()

    def _diverged(self, symptom: str) -> Diverged:
        return Diverged(
            f"training diverged at update {self.progress.step:,}: {symptom}. Saved models are "
            "intact; lower --learningRate, or set --cutoffNorm"
        )
