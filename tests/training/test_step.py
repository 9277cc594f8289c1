import itertools
import re

import jax
import numpy as np
import pytest

from rnn7.data import pairs, samplers
from rnn7.data.batch import Field, Shape
from rnn7.devices import host
from rnn7.training import step
from rnn7.training.engine import Engine
from rnn7.training.optimizer import make_optimizer
from rnn7.training.problem import Problem
from rnn7.training.settings import Optimization
from tests.running import DIALOG, LM, read, settings


def engine_for(flags, devices=1, precision="float32"):
    wanted = settings(flags)
    problem = Problem.of(wanted.task, read(flags), devices, precision, "jax")
    engine = Engine(problem, wanted.training, jax.devices()[:devices])
    return engine, engine.place(engine.initial_state()), list(problem.train.epoch((0, 0), 0))


def test_several_steps_in_one_dispatch_equal_them_one_by_one():
    engine, state, batches = engine_for(LM)
    together, _ = engine.update(state, engine.send(batches[:3]))
    state = engine.place(engine.initial_state())
    for batch in batches[:3]:
        state, _ = engine.update(state, engine.send([batch]))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, 0, 1e-6), together, state)


@pytest.mark.parametrize(("limit", "backlog"), [(2**26, 1), (100, 0)])
def test_on_a_cpu_only_an_update_with_small_temporaries_is_queued(monkeypatch, limit, backlog):
    monkeypatch.setattr("rnn7.training.engine.MAX_QUEUED_BYTES", limit)
    engine, state, batches = engine_for(LM)
    engine.update(state, engine.send(batches[:1]))
    assert engine.backlog == backlog


def test_two_devices_meet_in_one_all_reduce():
    engine, state, batches = engine_for(DIALOG, devices=2)
    text = engine.train_step.lower(state, engine.send(batches[:1])[0]).compile().as_text()
    assert len(re.findall(r" all-\w+\(", text)) == 1


@pytest.mark.skipif(not host.has_native_bfloat16(), reason="XLA widens it on other CPUs")
def test_xla_leaves_the_operands_of_every_matrix_multiplication_in_bfloat16():
    flags = f"{LM} --hiddenSize 128 --batchSize 16"
    engine, state, batches = engine_for(flags, precision="bfloat16")
    text = engine.train_step.lower(state, engine.send(batches[:1])[0]).compile().as_text()
    kinds = dict(re.findall(r"(%\S+) = (\w+)\[\d+,\d+\]", text))
    # A result of one row is the bias's gradient, a weighted sum that is meant to be in float32.
    operands = re.findall(r"\[(?!1,)\d+,\d+\]\S* dot\((%\S+), (%\S+)\)", text)
    assert {kinds[name] for pair in operands for name in pair} == {"bf16"}


@pytest.mark.parametrize("flags", [f"{DIALOG} --attention", LM])
def test_the_step_lowers_for_cuda(flags):
    engine, state, batches = engine_for(flags, devices=2)
    exported = jax.export.export(engine.train_step, platforms=["cuda"])(
        state, engine.send(batches[:1])[0]
    )
    text = exported.mlir_module()
    assert exported.platforms == ("cuda",) and "stablehlo.all_reduce" in text


def update(name, gradient, clamp=0.0, norm=0.0, decay=0.0):
    optimizer = make_optimizer(Optimization(name, 0.9, clamp, norm, decay))
    params, gradient = (
        {"decoder": np.array(values, "f")} for values in (np.ones_like(gradient), gradient)
    )
    return np.asarray(
        jax.jit(optimizer.update)(gradient, optimizer.init(params), params)[0]["decoder"]
    )


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("sgd", {"clamp": 3.5}, [-3, 3.5]),
        ("sgd", {"norm": 1}, [-0.6, 0.8]),
        ("sgd", {"decay": 0.5}, [-3.5, 3.5]),
        ("adam", {}, [-1, 1]),
        ("rmsprop", {}, [-(0.05**-0.5), 0.05**-0.5]),
    ],
)
def test_a_first_update_is_as_worked_out_on_paper(name, options, expected):
    np.testing.assert_allclose(update(name, [[3.0, -4.0]], **options), [expected], 1e-4)


def test_muon_evens_out_singular_values():
    sizes = np.linalg.svd(update("muon", np.diag([1.0, 0.1, 0.02, 0.01])), compute_uv=False)
    assert sizes.max() / sizes.min() < 2


def test_batches_of_different_shapes_in_one_dispatch_equal_them_one_by_one(monkeypatch):
    monkeypatch.setattr(samplers, "WORTH_A_BUCKET", 1)
    monkeypatch.setattr(pairs, "TRAINING_BUCKETS", 2)
    engine, state, batches = engine_for(DIALOG, devices=2)
    assert len(engine.problem.train.shapes) == 2 and engine.steps_per_dispatch > len(batches)
    together, report = engine.update(state, engine.send(batches))
    engine.steps_per_dispatch, state = 1, engine.place(engine.initial_state())
    for batch, loss in zip(batches, report.loss.tolist(), strict=False):
        state, alone = engine.update(state, engine.send([batch]))
        assert alone.loss[0] == pytest.approx(loss, 1e-5)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, 0, 1e-5), together, state)


def test_a_padded_stack_gives_back_each_shard_of_each_batch_in_its_own_type():
    fields = {"inputs": Field(np.float32), "positions": Field(np.int32)}
    shapes, random = [Shape(0, 4, 3), Shape(0, 2, 3), Shape(0, 2, 1)], np.random.default_rng(0)
    batches = [
        {
            "inputs": random.random((shape.target_steps, 6), np.float32),
            "positions": np.arange(2 * shape.packed, dtype=np.int32),
            "rows": {},
        }
        for shape in shapes[::-1]
    ]
    stack = step.stack_padded(batches, 4, shapes, 2, 0, fields)
    for index, shard in itertools.product(range(3), range(2)):
        padded = {name: np.split(stack[name][index], 2, -1)[shard] for name in fields}
        for name, array in step.unpad(padded, shapes[stack["shape"][index]]).items():
            np.testing.assert_array_equal(
                array, np.split(batches[index][name], 2, -1)[shard], strict=True
            )
