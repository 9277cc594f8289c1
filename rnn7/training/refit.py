"""Lets a run's best model learn the data that validated it, which of a series is the newest."""

import math
import time
from dataclasses import replace

from rnn7.system import callbacks
from rnn7.system.errors import Interrupted
from rnn7.system.signals import StopRequest
from rnn7.training.engine import Engine
from rnn7.training.logger import NullLogger
from rnn7.training.loop import Loop
from rnn7.training.problem import Tree
from rnn7.training.progress import Progress
from rnn7.training.settings import LearningRate, Training

SHARE, RATE_SHARE = 0.25, 0.5  # of the best model's updates, and of the run's rate
OVERTIME = 0.1  # of --maxTime


class Unseen(callbacks.Callback):
    wants_bars = False


def refit(
    engine: Engine, settings: Training, best: Tree, progress: Progress, stop: StopRequest
) -> Tree:
    """Nothing of it is saved on the way, so a resume does it again."""
    problem = engine.problem.for_refit()
    updates = progress.best.step if progress.best else progress.step
    steps = math.ceil(updates * (OVERTIME if settings.max_time else SHARE)) + 1
    rate = LearningRate(
        RATE_SHARE * settings.rate.learning_rate, 0, 1, "linear", (), steps // 10, steps
    )
    limits = {"max_steps": steps, "max_epoch": steps, "max_tries": 0, "max_time": 0}
    settings = replace(settings, rate=rate, valid_every=0, select_by="loss", **limits)  # type: ignore[arg-type]
    again = Engine(problem, settings, list(engine.mesh.devices.flat))
    again.compile = engine.compile
    state = again.place(again.initial_state()._replace(params=best))
    loop = Loop(again, settings, NullLogger(), stop, state, Progress(), time.monotonic())
    try:
        with callbacks.using(Unseen()):
            loop.run()
    except Interrupted as error:
        raise Interrupted(
            error.exit_code - 128, "its last step is left. Continue with --resume"
        ) from None
    return again.fetch(loop.state).params
