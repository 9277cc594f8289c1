"""Against numbers that the real Torch7 gave."""

import json
import shutil
import struct
from pathlib import Path

import jax
import numpy as np
import pytest

from rnn7.data.sequences import Sequences
from rnn7.data.tokenizers import Neuralconvo
from rnn7.inference import model_file
from rnn7.inference.loading import load_params, network_of
from rnn7.system.errors import BadInput
from tests.running import FIXTURES, arrays, run, summary, train

TORCH7 = FIXTURES / "torch7"
ORACLE = json.loads((TORCH7 / "oracle.json").read_text())
ROWS = np.array([2, 3, 1, *range(4, 156)])  # Torch7's id of each of ours


@pytest.fixture(scope="module")
def imported():
    file = model_file.read(TORCH7 / "model.t7")
    return file.config.preprocessor, network_of(file.config), load_params(file)


def in_our_layout(file):
    dumped = np.load(TORCH7 / file)

    def gates(name):
        i, g, f, o = np.split(dumped[name], 4)
        return np.concatenate([i, f, g, o]).T

    tree = {
        side: {
            "lstm0": {
                our_name: gates(f"{side[:3]}_{name}")
                for our_name, name in (("input", "Wx"), ("recurrent", "Wh"), ("bias", "b"))
            }
        }
        for side in ("encoder", "decoder")
    }
    tables = {"encoder": dumped["enc_embed"][ROWS], "decoder": dumped["dec_embed"][[1, *ROWS[1:]]]}
    return tree | {
        "embedding": tables,
        "output": {"weight": dumped["out_W"][ROWS - 1].T, "bias": dumped["out_b"][ROWS - 1]},
    }


def test_the_import_holds_the_weights_that_torch7_dumped(imported):
    jax.tree.map(np.testing.assert_array_equal, imported[2], in_our_layout("weights.npz"))


def test_log_probabilities_are_torch7s(imported):
    preprocessor, network, params = imported
    prompts, replies = (
        Sequences.of([preprocessor.vocabulary.encode(pair[side]) for pair in ORACLE["pairs"]])
        for side in ("prompt", "reply")
    )
    batch = replies.for_decoder(16, 12)
    state = network.encode(params, prompts.reversed(16, 12))
    nats = np.asarray(jax.jit(network.score)(params, state, batch)[0])
    for column, pair in zip(nats.T, ORACLE["pairs"], strict=True):
        np.testing.assert_allclose(-column[: len(pair["logprobs"])], pair["logprobs"], 0, 1e-5)


def test_gradients_are_torch7s(imported):
    _, network, params = imported
    our_ids = np.array([-1, 0, 0, 1, *range(3, 155)])  # by Torch7's id
    names = {"source": "encoder_inputs", "inputs": "decoder_inputs", "targets": "decoder_targets"}
    batch = {name: our_ids[np.array(ORACLE["batch"][key])] for name, key in names.items()}

    def loss(params):
        """Torch7 summed each step's mean over its real targets."""

        def at_step(step):
            targets = jax.numpy.where(
                np.arange(len(batch["targets"]))[:, None] == step, batch["targets"], -1
            )
            total, _ = network.loss(params, (), batch | {"targets": targets}, network.context)
            return total / (targets >= 0).sum()

        return jax.lax.map(at_step, np.arange(len(batch["targets"]))).sum()

    value, gradient = jax.jit(jax.value_and_grad(loss))(params)
    expected = in_our_layout("grads.npz")
    expected["embedding"]["decoder"][2] = 0  # `go`, whose part our END has taken
    assert value == pytest.approx(ORACLE["batch"]["criterion_loss"], abs=1e-5)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, 0, 1e-5), gradient, expected)


def test_the_tokenizer_splits_as_neuralconvo_did():
    for case in json.loads((TORCH7 / "tokens.json").read_text())["cases"]:
        expected = [token.encode(errors="surrogateescape") for token in case["tokens"]]
        assert [token.encode("latin-1") for token in Neuralconvo().split(case["text"])] == expected


def test_a_pipe_gets_the_originals_replies_line_for_line_in_any_locale():
    prompts = [case["prompt"] for case in ORACLE["prompts"]]
    text = "\n".join([*prompts, "", "zebra 猫", "--"])
    result = run(f"eval.py --model {TORCH7}/model.t7", text, env={"LC_ALL": "C", "PYTHONUTF8": "0"})
    *replies, empty, unknown, _ = result.stdout.splitlines()
    assert (replies, empty) == ([case["reply"] for case in ORACLE["prompts"]], "")
    assert unknown and result.returncode == 0


def test_it_fine_tunes_with_known_ids_kept_and_resumes_without_the_original(imported, capsys):
    shutil.copytree(TORCH7, "old")
    Path("new.tsv").write_text("Hello?\tA zebra.\nWho is there?\tA zebra, a yak.\n")
    train("--initFrom old/model.t7 --data new.tsv --runDir run --maxEpoch 1")
    assert "(2 of them new)" in capsys.readouterr().err
    tokens = model_file.read(Path("run")).config.preprocessor.vocabulary.tokens
    assert tokens == [*imported[0].vocabulary.tokens, "zebra", "yak"]
    np.testing.assert_allclose(
        arrays("run")["params/output/weight"][:, :155], imported[2]["output"]["weight"], 0, 0.0011
    )
    shutil.rmtree("old")
    train("--runDir run --resume --maxEpoch 2")
    assert summary("run")["step"] == 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ((TORCH7 / "vocab.t7").read_bytes(), "not a model of neuralconvo's"),
        (struct.pack("<id", 1, 2.5), "not a model of neuralconvo's"),
        ((TORCH7 / "model.t7").read_bytes()[:5000], "cut short"),
        ((TORCH7 / "model.t7").read_bytes(), "vocab.t7: missing"),
    ],
    ids=["table", "number", "truncated", "alone"],
)
def test_another_t7_is_refused(content, message):
    Path("model.t7").write_bytes(content)
    with pytest.raises(BadInput, match=message):
        model_file.read(Path("model.t7"))
