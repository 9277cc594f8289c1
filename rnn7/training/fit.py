"""A run from start to end: locks the folder, starts or resumes, trains, refits and tests."""

import math
import re
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

import jax

from rnn7.devices.hardware import Hardware
from rnn7.storage.run_folder import RunFolder
from rnn7.storage.trees import Tree
from rnn7.system import callbacks, console
from rnn7.system.errors import BadInput, Interrupted
from rnn7.system.signals import StopRequest
from rnn7.tasks.dataset import Dataset
from rnn7.tasks.settings import TaskSettings
from rnn7.training import checkpoint, distributed, memory
from rnn7.training.engine import Engine
from rnn7.training.logger import Logger, NullLogger
from rnn7.training.loop import Loop
from rnn7.training.problem import Problem
from rnn7.training.progress import Progress
from rnn7.training.reading import load_layer
from rnn7.training.settings import LearningRate, Training
from rnn7.training.sizes import layer_shape, update_size
from rnn7.training.step import State

# With --maxTime, a refit makes only this share of the best model's updates.
REFIT_SHARE_WITH_MAX_TIME = 0.1
REFIT_LR_SHARE = 0.5  # of the run's learning rate
# The processes of a run may differ in the flags for their devices and paths.
LOCAL_FLAG = re.compile(
    r"--(gpu\w*|threads|kernel|cuda|opencl|\w*Placement|\w*[dD]ata|initFrom|vectors)\b"
)


def fit(
    task: TaskSettings,
    dataset: Dataset[Any],
    training: Training,
    flag_file: str,
    hardware: Hardware,
    stopping: Callable[[], AbstractContextManager[StopRequest]],
    started: float = console.STARTED,
) -> RunFolder:
    """Trains a model. `flag_file` is the text that repeats the run, `started` a monotonic time."""
    problem, hardware = _build_problem(task, dataset, training, hardware)
    training = _with_defined_metric(training, problem.task.metrics_for(dataset.preprocessor))
    if problem.valid is None:
        training = _without_validation(training)
    engine = Engine(problem, training, hardware.devices)
    engine.compile = hardware.compile
    free_memory = hardware.free_memory()
    memory.check_fit(engine, *free_memory)
    problem.network.check()
    folder = RunFolder(training.run_dir) if training.run_dir else RunFolder.new()
    is_leader = distributed.is_leader()
    with folder.locked(training.resume) if is_leader else nullcontext():
        logger: Logger | NullLogger = NullLogger()
        if is_leader:
            in_background = memory.saves_in_background(engine, *free_memory)
            logger = Logger(folder, problem, training, started, in_background)
        state, progress = _starting_point(engine, training, folder, flag_file)
        was_finished = folder.read_summary().get("status") == "finished"
        limit = progress.stopped_by(training, len(problem.train))
        is_done = (
            was_finished and limit is not None and not _needs_repair(folder, problem, progress)
        )
        if distributed.all_max(is_done):
            console.note(f"{folder.path} is finished; raise --{limit or 'maxEpoch'} to go on")
            return folder
        progress.resume(training, len(problem.train))
        if training.log_device_placement and is_leader:
            engine.on_first_compile = lambda *step: logger.placement(*hardware.placement(*step))
        with stopping() as stop:
            try:
                logger.begin(progress, flag_file, hardware.facts(state.params))
                if training.max_time and is_leader:
                    with stop.at_once("no update was made. Continue with --resume"):
                        _ = problem.baselines  # They are computed now, to count against the time.
                try:
                    limit = Loop(engine, training, logger, stop, state, progress, started).run()
                except Exception:  # A second Ctrl-C waits only for the save that is under way.
                    logger.flush()
                    raise
                logger.flush()
                distributed.barrier()  # By now the leader has written the best model.
                best = checkpoint.load_params(folder.best, problem)
                refitted = test_loss = None
                if distributed.all_max(best is not None):  # The user may have deleted it.
                    refitted = _refit(engine, training, best, progress, stop)
                    test_loss = _test_loss(engine, best)
                left = "the model is saved, and only its tests are left. Continue with --resume"
                with stop.at_once(left), jax.default_device(engine.mesh.local_devices[0]):
                    logger.finish(progress, limit, best, refitted, test_loss)
            except BaseException as error:
                logger.fail(progress, error)
                raise
    return folder


def _build_problem(
    task: TaskSettings, dataset: Dataset[Any], training: Training, hardware: Hardware
) -> tuple[Problem, Hardware]:
    """Chooses the precision and the kernel for the size of the work, and builds the network."""
    load_layer(task)
    resumed = {}
    if training.run_dir and training.resume:
        resumed = RunFolder(training.run_dir).read_summary()
    hardware = hardware.with_auto_precision(*update_size(task, dataset), resumed)
    shards, precision = len(hardware.devices), hardware.precision
    layer = layer_shape(task, dataset, shards, precision)
    hardware = hardware.for_training(layer, resumed)
    problem = Problem.of(task, dataset, shards, precision, hardware.kernel)
    architecture = task.architecture
    cell = architecture.cell if layer else f"{architecture.cell} (in plain JAX)"
    console.note(
        f"Model: {architecture.num_layers} x {architecture.hidden_size} {cell}, "
        f"{problem.facts['weights']:,} weights, {precision}; "
        f"{len(problem.train):,} updates an epoch"
    )
    return problem, hardware


def _without_validation(training: Training) -> Training:
    """Selects the best model by the loss, and refuses the flags that need validation data."""
    if training.valid_every or (training.select_by_given and training.select_by != "loss"):
        flag = "validEvery" if training.valid_every else "selectBy"
        raise BadInput(f"--{flag}: needs validation data; give --validData, or --validFraction")
    return replace(training, select_by="loss")


def _with_defined_metric(training: Training, metrics: tuple[str, ...]) -> Training:
    """Selects by the task's first metric if the data lacks the default one, as plain tags lack F1.

    A stored run of plain tags may name F1, which earlier releases computed as the accuracy.
    """
    if training.select_by in ("loss", *metrics):
        return training
    if training.select_by_given and not training.resume:
        raise BadInput(
            f"--selectBy {training.select_by}: is not defined for this data; "
            f"use --selectBy {metrics[0]}"
        )
    return replace(training, select_by=metrics[0])


def _starting_point(
    engine: Engine, training: Training, folder: RunFolder, flag_file: str
) -> tuple[State, Progress]:
    problem = engine.problem
    if training.resume and folder.last.exists():
        state, progress = checkpoint.load(folder.last, engine.state_shapes(), problem)
        if progress.history:  # A checkpoint holds only the last record.
            first = progress.history[0]["epoch"]
            earlier = [record for record in folder.read_metrics() if record["epoch"] < first]
            progress.history = earlier + progress.history
    elif training.resume and folder.has_lost_its_checkpoint():
        raise BadInput(
            f"--resume: {folder.last} is gone, and starting again would overwrite the run; "
            f"use another --runDir, with --initFrom {folder.path} to keep its weights"
        )
    else:
        state, progress = engine.initial_state(), Progress()
    flags = [line for line in flag_file.splitlines() if not LOCAL_FLAG.match(line)]
    if not distributed.all_agree(f"{problem.dataset.fingerprint} {problem.facts} {flags}", state):
        raise BadInput(
            "the processes differ in their data, flags or checkpoint; give each the same flags, "
            "and a --runDir on a file system that they share"
        )
    return engine.place(state), progress


def _needs_repair(folder: RunFolder, problem: Problem, progress: Progress) -> bool:
    """Says whether a finished run has lost a model file that ending it again would restore."""
    if checkpoint.load_params(folder.best, problem) is None:
        if progress.best and progress.best.step == progress.step:
            console.note(f"{folder.best} is gone or damaged, so it is written again")
            return True
        console.note(f"{folder.best} is gone or damaged, and no other file has its weights")
        return False
    if "refit" in problem.dataset.splits and checkpoint.load_params(folder.final, problem) is None:
        console.note(f"{folder.final} is gone or damaged, so it is written again")
        return True
    return False


def _refit(
    engine: Engine, training: Training, best: Tree, progress: Progress, stop: StopRequest
) -> Tree | None:
    """Fine-tunes the best model on the validation data too, if the task has a `refit` split.

    Nothing is saved on the way, so a resume does it again.
    """
    if "refit" not in engine.problem.dataset.splits:
        return None
    share = REFIT_SHARE_WITH_MAX_TIME if training.max_time else engine.problem.task.refit_share
    steps = math.ceil(share * (progress.best or progress).step) + 1
    console.note(f"Refitting the best model on the validation data too, for {steps:,} updates")
    rate = LearningRate(
        learning_rate=REFIT_LR_SHARE * training.rate.learning_rate,
        min_lr=0,
        saturate_epoch=1,
        lr_decay="linear",
        schedule=(),
        warmup_steps=steps // 10,
        saturate_step=steps,
    )
    training = replace(training, max_steps=steps, max_epoch=steps, max_tries=0, max_time=0)
    training = replace(training, rate=rate, valid_every=0, select_by="loss")
    refitting = Engine(engine.problem.for_refit(), training, list(engine.mesh.devices.flat))
    refitting.compile = engine.compile
    state = refitting.place(refitting.initial_state()._replace(params=_shared(best)))
    loop = Loop(refitting, training, NullLogger(), stop, state, Progress(), time.monotonic())
    silent = callbacks.Callback()
    silent.wants_bars = False
    try:
        with callbacks.using(silent):
            loop.run()
    except Interrupted as error:
        number = error.exit_code - 128  # This is the signal's, as in a shell.
        raise Interrupted(number, "only the refit is left. Continue with --resume") from None
    return refitting.fetch(loop.state).params


def _test_loss(engine: Engine, best: Tree) -> float | None:
    """Computes the test loss of a model that decodes, since scoring its outputs gives no loss."""
    problem = engine.problem
    if "test" not in problem.dataset.splits or not problem.task.decodes:
        return None
    return engine.evaluate(engine.replicate(_shared(best)), problem.held_out_batches("test"))


def _shared(best: Tree | None) -> Tree:
    if distributed.all_max(best is None):
        raise BadInput("a process cannot read `best`; give a --runDir that the processes share")
    return best
