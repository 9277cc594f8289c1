"""A run from start to end: claims the folder, starts or resumes, trains, tests."""

import re
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

import jax

from rnn7.devices.hardware import Hardware
from rnn7.storage.run_folder import RunFolder
from rnn7.system import console
from rnn7.system.errors import BadInput
from rnn7.system.signals import StopRequest, catching_signals
from rnn7.training import checkpoint, distributed, memory
from rnn7.training.engine import Engine
from rnn7.training.logger import Logger, NullLogger
from rnn7.training.loop import Loop
from rnn7.training.problem import Problem
from rnn7.training.progress import Progress
from rnn7.training.refit import refit
from rnn7.training.settings import Training
from rnn7.training.step import State
from rnn7.training.write_behind import WriteBehind

Stopping = Callable[[], AbstractContextManager[StopRequest]]  # what may stop a run early


def train(
    problem: Problem,
    settings: Training,
    hardware: Hardware,
    flags: str,
    stopping: Stopping = catching_signals,
    started: float = console.STARTED,
) -> RunFolder:
    """`flags` is the text of a flag file that repeats the run. `started` is a monotonic time."""
    if problem.valid is None and not settings.select_by_given:
        settings = replace(settings, select_by="loss")
    engine, leads = Engine(problem, settings, hardware.devices), distributed.is_leader()
    engine.compile = hardware.compile
    _check_validation(problem, settings)
    memory.check_fit(engine, *(free := hardware.free_memory()))
    problem.network.check()
    folder = RunFolder(settings.run_dir) if settings.run_dir else RunFolder.new()
    with folder.locked(settings.resume) if leads else nullcontext():
        logger: Logger | NullLogger = NullLogger()
        if leads:
            kind = WriteBehind if memory.saves_behind(engine, *free) else Logger
            logger = kind(folder, problem, settings.tensorboard, started, settings.keep)
        state, progress = _starting_point(engine, settings, folder, flags)
        concluded = folder.read_summary().get("status") == "finished"
        limit = progress.stopped_by(settings, len(problem.train))
        if distributed.all_max(concluded and limit is not None):
            console.note(f"{folder.path} is finished; raise --{limit or 'maxEpoch'} to go on")
            return folder
        progress.resume(settings, len(problem.train))
        if settings.log_device_placement and leads:
            engine.watcher = lambda *seen: _log_placement(folder, *hardware.placement(*seen))
        with stopping() as stop:
            try:
                logger.begin(progress, flags, hardware.facts(state.params))
                if settings.max_time and leads:  # so that it counts against the time
                    _ = problem.baselines
                try:
                    limit = Loop(engine, settings, logger, stop, state, progress, started).run()
                except Exception:  # but a second Ctrl-C waits only for the save under way
                    logger.flush()
                    raise
                logger.flush()
                final = None
                if "refit" in problem.dataset.splits:
                    distributed.barrier()  # by now the leader has written it
                    best = checkpoint.load_params(folder.best, problem)
                    final = refit(engine, settings, best, progress, stop)
                test_loss = _test_loss(engine, folder)
                with jax.default_device(engine.mesh.local_devices[0]):
                    logger.finish(progress, limit, test_loss, final)
            except BaseException as error:
                logger.fail(progress, error)
                raise
    return folder


def _check_validation(problem: Problem, settings: Training) -> None:
    asked = {"validEvery": settings.valid_every, "selectBy": settings.select_by != "loss"}
    if problem.valid is None and (name := next(filter(asked.get, asked), "")):
        raise BadInput(f"--{name}: needs validation data; give --validData, or --validFraction")


def _starting_point(
    engine: Engine, settings: Training, folder: RunFolder, flags: str
) -> tuple[State, Progress]:
    problem = engine.problem
    if settings.resume and folder.last.exists():
        state, progress = checkpoint.load(folder.last, engine.state_shapes(), problem)
        if progress.history:  # a checkpoint holds only the last record
            first = progress.history[0]["epoch"]
            progress.history[:0] = [each for each in folder.read_metrics() if each["epoch"] < first]
    elif settings.resume and folder.has_lost_its_checkpoint():
        raise BadInput(
            f"--resume: {folder.last} is gone, and starting again would overwrite the run; "
            f"use another --runDir, with --initFrom {folder.path} to keep its weights"
        )
    else:
        state, progress = engine.initial_state(), Progress()
    if not distributed.all_agree(
        f"{problem.dataset.fingerprint} {problem.facts} {_without_places(flags)}", state
    ):
        raise BadInput(
            "the processes differ in their data, flags or checkpoint; give each the same flags, "
            "and a --runDir on a file system that they share"
        )
    return engine.place(state), progress


def _without_places(flags: str) -> list[str]:
    """The flags that must be the same in every process: not those of its devices or paths."""
    local = re.compile(
        r"--(gpu\w*|threads|kernel|cuda|opencl|\w*Placement|\w*[dD]ata|initFrom|vectors)\b"
    )
    return [line for line in flags.splitlines() if not local.match(line)]


def _test_loss(engine: Engine, folder: RunFolder) -> float | None:
    """Computes the loss of the best model, if evaluating its outputs will not give it."""
    problem = engine.problem
    if "test" not in problem.dataset.splits or not problem.task.decodes:
        return None
    distributed.barrier()  # By now the leader has written the model.
    best = checkpoint.load_params(folder.best, problem)
    return engine.evaluate(engine.replicate(best), problem.held_out_batches("test"))


def _log_placement(folder: RunFolder, brief: str, full: str) -> None:
    folder.write(folder.placement, full + "\n")
    console.note(f"{brief}\nEvery array and operation is listed in {folder.placement}")
