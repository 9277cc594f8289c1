"""A layer of the user's own: the manual's minGRU, and layers that break the contract."""

import json
import pickle
import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import rnn7
from rnn7.commands import eval as eval_script
from rnn7.models import layer
from rnn7.models.user_layer import UserLayer
from tests.running import DIALOG, FIXTURES, LM, ROOT, assert_same_run, run, summary, train

MIN_GRU = re.search(r"```python\n(.*?)```", (ROOT / "docs" / "layers.md").read_text(), re.S)[1]
MINE = "--plugin mine.py --cell MinGRU"


@pytest.fixture(autouse=True)
def plugin(in_an_empty_folder, monkeypatch):
    monkeypatch.setattr(layer, "_user_layers", {})
    Path("mine.py").write_text(MIN_GRU)


def defined(source, name="MinGRU"):
    exec(source, namespace := {})
    return namespace[name]


def test_the_manuals_min_gru_follows_the_papers_recurrence():
    min_gru, random = defined(MIN_GRU)(), np.random.default_rng(0)
    params = {"weight": random.normal(size=(3, 4)), "bias": random.normal(size=4)}
    inputs, state = random.normal(size=(5, 1, 3)), random.normal(size=(1, 2))
    _, outputs = jax.jit(min_gru.apply)(params, state, inputs, np.ones((5, 1), bool))
    for step, output in zip(inputs, outputs, strict=True):
        gate, candidate = np.split(step @ params["weight"] + params["bias"], 2, axis=-1)
        z = 1 / (1 + np.exp(-gate))
        state = (1 - z) * state + z * candidate
        np.testing.assert_allclose(output, state, atol=1e-5)


def test_it_learns_resumes_and_answers_but_only_with_its_plugin(capsys):
    flags = f"{MINE} --data {FIXTURES}/pairs.tsv --validFraction 0 --hiddenSize 32 --batchSize 22"
    flags += " --learningRate 0.03 --bidirectional --attention --saturateEpoch 60"
    train(f"{flags} --maxEpoch 40 --runDir whole")
    train(f"{flags} --maxEpoch 3 --runDir parts")
    train("--plugin mine.py --runDir parts --resume --maxEpoch 40")
    assert_same_run("whole", "parts")
    assert summary("whole")["kernel"] == "native"
    capsys.readouterr()
    eval_script.main(
        ["--plugin=mine.py", "--model=whole", "--beam=3", "--prompt=Where is the cat?"]
    )
    assert capsys.readouterr().out == "On the roof.\n"
    with pytest.raises(rnn7.BadInput, match="the layer MinGRU has no ONNX form"):
        eval_script.main("--plugin mine.py --model whole --export bot/".split())
    assert not Path("bot").exists()

    pickled = pickle.dumps(rnn7.load("whole", plugin="mine.py"))
    layer._user_layers.clear()
    assert pickle.loads(pickled).generate("Good night.") == "Sleep well."

    # Not even a flags.txt that names the file may run it.
    Path("mine.py").write_text("open('was_run', 'w')\n" + MIN_GRU)
    with Path("parts/flags.txt").open("a") as file:
        file.write("--plugin=mine.py\n")
    for line in ("eval.py --model whole --prompt Hi", "train.py --runDir parts --resume"):
        result = run(line)
        assert result.returncode == 2 and re.search(
            "no layer called MinGRU.*--plugin", result.stderr
        )
    assert not Path("was_run").exists()


@pytest.mark.parametrize("name", ["tag", "series", "forecast"])
def test_it_takes_the_place_of_the_built_in_cells_under_every_head(name):
    data, task = FIXTURES / "format3" / name / "data.csv", name.replace("series", "classify")
    sizes = {"hiddenSize": 4, "maxSteps": 4, "validFraction": 0}
    trained = rnn7.train(task=task, data=data, cell=defined(MIN_GRU), quiet=True, **sizes)
    weights = rnn7.load(trained)._model.params["encoder"]["MinGRU0"]
    assert weights.keys() == {"weight", "bias"} and abs(weights["bias"]).max() > 0


class RunningMaximum(rnn7.Layer):
    """Its state is a dict with a vector, an integer count and a matrix, and starts at -inf."""

    def init(self, key, input_size, hidden_size):
        return {"linear": {"weight": jax.random.normal(key, (input_size, hidden_size))}}

    def init_state(self, batch_size, hidden_size):
        maximum = jnp.full((batch_size, 1, hidden_size), -jnp.inf, jnp.float32)
        return {"maximum": maximum, "count": np.zeros(batch_size, int)}

    def apply(self, params, state, inputs, mask):
        values = jnp.where(mask[..., None], inputs @ params["linear"]["weight"], -jnp.inf)
        maxima = jnp.maximum(jax.lax.cummax(values), state["maximum"][:, 0])
        counts = state["count"] + mask.cumsum(axis=0)
        outputs = jnp.where(mask[..., None], maxima, 0) / (1 + counts[..., None])
        return {"maximum": maxima[-1][:, None], "count": counts[-1]}, outputs


def test_a_state_may_be_any_pytree_and_is_carried_saved_sharded_and_searched(capsys):
    flags = f"{LM} --cell {layer.register(RunningMaximum)} --maxEpoch 1"
    train(f"{flags} --runDir whole")
    train(f"{flags} --runDir parts --maxSteps 2")
    train("--runDir parts --resume --maxSteps 0")
    assert_same_run("whole", "parts")
    train(f"{flags} --runDir two --cpuDevices 2")
    assert_same_run("whole", "two", within=1e-4)

    # Each of a beam's outputs must have kept its own state, to be scored as it is on its own.
    train(f"{DIALOG} --cell RunningMaximum --maxEpoch 1 --tokenizer char --runDir chat")
    capsys.readouterr()
    eval_script.main("--model chat --prompt Hi --beam 3 --nBest 3 --length 4 --json".split())
    outputs = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    model = rnn7.load("chat")
    network, params, vocabulary = (
        model._model.network,
        model._model.params,
        model._model.preprocessor.vocabulary,
    )
    for output in outputs:
        targets = np.array([[*vocabulary.encode(output["text"]), 0][:4]]).T
        batch = {"inputs": np.vstack([[0], targets[:-1]]), "targets": targets}
        state = network.encode(params, np.array([vocabulary.encode("Hi")[::-1]]).T)
        losses, _ = jax.jit(network.score)(params, state, batch)
        assert -losses.sum() == pytest.approx(output["logprob"], abs=1e-4)


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        (" * mask[..., None]", "", "padding changes its state"),
        ("z * candidate))", "z * candidate), reverse=True)", "depends on later inputs"),
        ("a * state + b", "b", "with the state carried"),
        (
            "z * candidate))",
            "z * (candidate - candidate.mean(1, keepdims=True))))",
            "other sequences",
        ),
        ("outputs[-1], outputs", "outputs[-1], outputs.swapaxes(0, 1)", r"must be \[T, B"),
        ("outputs[-1], outputs", "outputs, outputs[-1]", r"must return \(state, outputs\)"),
        ("(batch_size, hidden_size))", "(1, batch_size, hidden_size))", "first axis"),
        ('"weight": weight', '"weight": weight.astype(int)', "dict of float32 arrays"),
        ('params["bias"]', 'params["offset"]', "mine.py, line 18: KeyError: 'offset'"),
    ],
)
def test_a_layer_that_would_learn_the_wrong_thing_is_refused(right, wrong, message):
    assert right in MIN_GRU
    Path("mine.py").write_text(MIN_GRU.replace(right, wrong))
    layer.load_plugin(Path("mine.py"))
    with pytest.raises(rnn7.BadInput, match=message):
        UserLayer(layer.find_layer("MinGRU")).check(5, 4)


MATRIX_STATE = """
class Matrix(MinGRU):
    def init_state(self, batch_size, hidden_size):
        return jnp.zeros((batch_size, hidden_size, hidden_size))

    def apply(self, params, state, inputs, mask):
        last, outputs = super().apply(params, state[:, 0], inputs, mask)
        return state.at[:, 0].set(last), outputs
"""


@pytest.mark.parametrize(
    ("source", "flags", "message"),
    [
        (MIN_GRU, "--cell MinGru --plugin mine.py", "no layer called MinGru, only .* MinGRU"),
        (MIN_GRU, "--cell lsmt", "no layer called lsmt, only lstm, gru, rnn;"),
        (MIN_GRU, "--plugin absent.py", "absent.py: no such file"),
        ("x = 1", MINE, "defines no subclass of rnn7.Layer"),
        ("\nimport absent", MINE, "mine.py, line 2: ModuleNotFoundError"),
        (MIN_GRU.replace("def apply", "def forward"), MINE, "does not define apply"),
        (MIN_GRU.replace("MinGRU", "GRU"), "--plugin mine.py", "name of a built-in cell"),
        (MIN_GRU.replace(" * mask[..., None]", ""), MINE, "padding changes its state"),
        (
            MIN_GRU + MATRIX_STATE,
            "--plugin mine.py --cell Matrix --bidirectional",
            "--nobidirectional",
        ),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_plugin_is_refused_before_anything_is_written(source, flags, message):
    Path("mine.py").write_text(source)
    with pytest.raises(rnn7.BadInput, match=message):
        train(f"{DIALOG} {flags} --runDir run")
    assert not Path("run").exists()
