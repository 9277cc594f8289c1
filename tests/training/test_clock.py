"""--saturateTime, on a clock of the test's own."""

import itertools
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from rnn7.system import console
from rnn7.system.errors import BadInput, Interrupted
from rnn7.training import clock, loop
from rnn7.training.clock import Clock, decay_factors
from rnn7.training.progress import Progress
from tests.running import LM, assert_same_run, metrics, settings, summary, train


def test_the_decay_is_linear_from_the_current_learning_rate_to_each_new_end_point():
    factors = decay_factors(((0, 11), (5, 8), (6, 8)), np.arange(9))
    np.testing.assert_allclose(factors, [1, 0.9, 0.8, 0.7, 0.6, 0.5, 0.25, 0, 0])
    after_the_minimum = decay_factors(((0, 3), (4, 9)), np.arange(9))
    np.testing.assert_allclose(after_the_minimum, [1, 0.5, 0, 0, 0.5, 0.375, 0.25, 0.125, 0])


@pytest.mark.parametrize("slowing", [1, 4, 0.25])
def test_the_decay_follows_the_time_even_if_the_speed_changes_half_way(slowing, monkeypatch):
    now = SimpleNamespace(seconds=0.0)
    monkeypatch.setattr(clock, "time", SimpleNamespace(monotonic=lambda: now.seconds))
    rate, progress = settings("--saturateTime 100s").training.rate, Progress()
    ticking, times, step = Clock(rate, progress, 1000, 0.0), [], 0
    while step < ticking.end:
        times.append(now.seconds)
        seconds = 0.1 * (slowing if now.seconds > 50 else 1)
        now.seconds += seconds
        step += 1
        ticking.count_updates(1, seconds)
        ticking.adjust(step)
    factors = decay_factors(progress.aims, np.arange(step))
    assert now.seconds == pytest.approx(100, abs=0.5) and factors[-1] == 0
    assert (np.diff(factors) <= 0).all() and len(progress.aims) < 100
    np.testing.assert_allclose(factors, 1 - np.array(times) / 100, atol=0.15)


def test_a_run_that_was_interrupted_is_repeated_exactly_by_its_flags_on_any_clock(monkeypatch):
    def with_a_clock(tick, ctrl_c_at=None):
        ticks = itertools.count(console.STARTED, tick)
        fake = SimpleNamespace(monotonic=lambda: next(ticks), perf_counter=lambda: next(ticks))
        monkeypatch.setattr(clock, "time", fake)
        monkeypatch.setattr(loop, "time", fake)

        def save(self, state):
            saving(self, state)
            if self.progress.step == ctrl_c_at:
                raise Interrupted(2, "")

        monkeypatch.setattr(loop.Loop, "_save", save)

    saving = loop.Loop._save
    with_a_clock(1, ctrl_c_at=3)
    with pytest.raises(Interrupted):
        train(f"{LM} --recipe auto --maxEpoch 99 --maxTime 90s --checkpointEvery 3 --runDir run")
    with_a_clock(0.5)
    train("--runDir run --resume")
    first = summary("run")
    assert first["stopped_by"] == "maxTime" and metrics("run")[-1]["lr_end"] == 1e-5
    assert 0 < metrics("run")[-2]["lr_start"] < metrics("run")[0]["lr_end"]

    with_a_clock(50)
    train("--flagfile run/flags.txt --runDir again")
    assert_same_run("run", "again")
    train("--runDir run --resume")
    assert summary("run") == first
    assert not settings("--flagfile run/flags.txt --seed 2").training.rate.saturate_aims


def test_one_way_to_end_the_decay_overrides_a_files_and_ways_that_conflict_are_refused():
    Path("flags").write_text("--saturateStep 5")
    rate = settings("--flagfile flags --saturateTime 1m").training.rate
    assert (rate.saturate_step, rate.saturate_time) == (None, 60)
    for line in ("--saturateEpoch 2 --saturateStep 5", "--lrDecay epoch", "--saturateAims 5:9,2:9"):
        with pytest.raises(BadInput, match="--saturate"):
            settings(f"--saturateTime 1m {line}")
