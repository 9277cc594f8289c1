"""Lets a run's best model learn the data that validated it, which of a series is the newest."""

import math
import time
from dataclasses import replace

from system import audience
from system.errors import Interrupted
from system.signals import StopRequest
from training.engine import Engine
from training.journal import NullJournal
from training.loop import Loop
from training.problem import Tree
from training.progress import Progress
from training.settings import Rate, Training

SHARE, RATE_SHARE = 0.25, 0.5  # of the best model's updates, and of the run's rate
OVERTIME = 0.1  # of --maxTime


class Unseen(audience.Audience):
    wants_bars = False


def refit(
    engine: Engine, settings: Training, best: Tree, progress: Progress, stop: StopRequest
) -> Tree:
    """Nothing of it is saved on the way, so a resume does it again."""
    assert engine.problem.every
    problem = replace(engine.problem, train=engine.problem.every, valid=None)
    updates = progress.best.step if progress.best else progress.step
    steps = math.ceil(updates * (OVERTIME if settings.max_time else SHARE)) + 1
    rate = Rate(RATE_SHARE * settings.rate.learning_rate, 0, 1, "linear", (), steps // 10, steps)
    limits = {"max_steps": steps, "max_epoch": steps, "max_tries": 0, "max_time": 0}
    settings = replace(settings, rate=rate, valid_every=0, select_by="loss", **limits)  # type: ignore[arg-type]
    again = Engine(problem, settings, list(engine.mesh.devices.flat))
    again.compile = engine.compile
    state = again.place(again.initial_state()._replace(params=best))
    loop = Loop(again, settings, NullJournal(), stop, state, Progress(), time.monotonic())
    try:
        with audience.present(Unseen()):
            loop.run()
    except Interrupted as error:
        raise Interrupted(
            error.exit_code - 128, "its last step is left. Continue with --resume"
        ) from None
    return again.fetch(loop.state).params
