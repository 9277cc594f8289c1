"""Whatever users stored with a release must open, whole, in every later one.

The fixtures are real files that releases wrote. Each folder's `expected.json` records what a
release made of its models, under these keys. Its paths are relative to the fixtures.

    data        The file that the model is applied to, and that a run was trained on.
    logprobs    The first log-probabilities that `--score` printed for that file.
    output      What `--prompt Where` printed.
    predicted   The file that `--predict` printed.
    next_epoch  The metrics of one more epoch, after `--resume`.
"""

import io
import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import optax
import pandas
import pytest
import safetensors.numpy

import rnn7
from rnn7.commands import eval as eval_script
from tests.running import DIALOG, FIXTURES, arrays, assert_same_run, metrics, train


def read_expected(folders):
    return {
        f"{file.parent.name}/{name}": expected
        for file in sorted(FIXTURES.glob(f"{folders}/expected.json"))
        for name, expected in json.loads(file.read_text()).items()
    }


RUNS = read_expected("format*")
EXPORTED_FOLDERS = read_expected("exports*")
# Format 3 scaled these by the validation rows too. test_forecast_scores.py has the right values.
RESCALED = ("valid_mase", "valid_scaled_mse")
# This run read its data with a reader that no longer exists, so it opens but does not resume.
CANNOT_RESUME = "format1/whatsapp"
# Each ONNX file is listed with the run that it was exported from.
ONNX_FILES = {"format1/lm.onnx": "format1/lm"} | {
    f"exports1/{file.name}": f"format3/{file.stem}"
    for file in sorted(FIXTURES.glob("exports1/*.onnx"))
}


def assert_predicts_as_released(model, expected, capsys):
    def evaluate(*arguments):
        eval_script.main(["--model", str(model), *arguments])
        return capsys.readouterr().out

    assert "logprobs" in expected or "predicted" in expected
    data = str(FIXTURES / expected["data"])
    if "logprobs" in expected:
        logprobs = [json.loads(line)["logprob"] for line in evaluate("--score", data).splitlines()]
        assert logprobs[:4] == pytest.approx(expected["logprobs"], rel=1e-5, abs=1e-5)
    if "output" in expected:
        decoding = ["--temperature", "0", "--length", "8"]
        if rnn7.load(model).task == "classify":
            decoding = []
        assert evaluate("--prompt", "Where", *decoding) == expected["output"]
    if "predicted" in expected:
        predicted = pandas.read_csv(io.StringIO(evaluate("--predict", data)))
        released = pandas.read_csv(FIXTURES / expected["predicted"])
        pandas.testing.assert_frame_equal(predicted, released, rtol=1e-4)


def test_every_stored_folder_has_its_expected_results():
    folders = [*FIXTURES.glob("format*/*/"), *FIXTURES.glob("exports*/*/")]
    names = {folder.relative_to(FIXTURES).as_posix() for folder in folders}
    assert names == RUNS.keys() | EXPORTED_FOLDERS.keys()


@pytest.mark.parametrize("name", RUNS)
def test_a_released_run_predicts_and_resumes_as_its_release_did(name, capsys):
    """To resume alike, the data's fingerprint, the batches and the dropout must all be the same."""
    expected = RUNS[name]
    shutil.copytree(FIXTURES / name, "run")
    assert_predicts_as_released("run", expected, capsys)
    if name == CANNOT_RESUME:
        return

    shutil.copy(FIXTURES / expected["data"], ".")
    stored_epochs = metrics("run")
    train(f"--runDir run --resume --maxSteps 0 --maxEpoch {len(stored_epochs) + 1}")
    *earlier_epochs, next_epoch = metrics("run")
    assert earlier_epochs[:-1] == stored_epochs[:-1]  # The last may have been part of an epoch.
    for key, value in expected["next_epoch"].items():
        if value is None:
            assert key not in next_epoch
        elif key not in RESCALED:
            assert next_epoch[key] == pytest.approx(value, rel=1e-5), key


@pytest.mark.parametrize("name", EXPORTED_FOLDERS)
def test_a_released_exported_folder_predicts_as_its_release_did(name, capsys):
    assert_predicts_as_released(FIXTURES / name, EXPORTED_FOLDERS[name], capsys)


@pytest.mark.parametrize("name", ["format3/regress.pickle", "exports1/regress.pickle"])
def test_a_released_pickle_predicts_as_its_release_did(name):
    model = pickle.loads((FIXTURES / name).read_bytes())
    released = pandas.read_csv(FIXTURES / RUNS["format3/regress"]["predicted"])
    assert model.predict(released["text"]) == pytest.approx(list(released["predicted"]), rel=1e-4)


def random_inputs(session):
    """Returns arrays for an ONNX graph's inputs, with 3 steps on each axis of variable length."""
    generator = np.random.default_rng(0)
    inputs = {}
    for argument in session.get_inputs():
        shape = [size if isinstance(size, int) else 3 for size in argument.shape]
        if argument.type == "tensor(int64)":
            inputs[argument.name] = generator.integers(0, 8, shape)
        else:
            inputs[argument.name] = generator.normal(size=shape).astype(np.float32)
    return inputs


def onnx_metadata(session):
    """Returns the metadata with an entry for each field of `architecture`, which may gain more."""
    metadata = dict(session.get_modelmeta().custom_metadata_map)
    for field, value in json.loads(metadata.pop("architecture")).items():
        if field != "multi_label":  # The changelog says that `threshold` has taken its place.
            metadata[f"architecture.{field}"] = value
    return metadata


@pytest.mark.parametrize("name", ONNX_FILES)
def test_a_run_exports_an_onnx_file_that_can_replace_the_released_one(name):
    eval_script.main(["--model", str(FIXTURES / ONNX_FILES[name]), "--export", "model.onnx"])
    released = onnxruntime.InferenceSession(FIXTURES / name)
    exported = onnxruntime.InferenceSession("model.onnx")
    assert onnx_metadata(released).items() <= onnx_metadata(exported).items()

    output_names = [output.name for output in released.get_outputs()]
    assert [output.name for output in exported.get_outputs()] == output_names
    inputs = random_inputs(released)
    for actual, expected in zip(
        exported.run(None, inputs), released.run(None, inputs), strict=True
    ):
        np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-6, equal_nan=False)


def test_damaged_foreign_and_newer_files_are_refused():
    good = (FIXTURES / "format1" / "dialog" / "best.safetensors").read_bytes()
    cases = {
        "cut short": good[:-9],
        "checksum": good[:-1] + bytes([good[-1] ^ 1]),
        "damaged": good.replace(b"roof", b"root"),
        "not written by rnn7": safetensors.numpy.save({"a": np.zeros(1)}),
        "version 99 is newer": safetensors.numpy.save(
            {"a": np.zeros(1)}, {"format": "rnn7", "format_version": "99"}
        ),
        "not a model file": json.dumps({"a": 1}).encode(),
    }
    for message, content in cases.items():
        Path("model.safetensors").write_bytes(content)
        with pytest.raises(rnn7.BadInput, match=message):
            rnn7.load("model.safetensors")


def test_a_checkpoints_names_do_not_depend_on_how_optax_nests_its_states(monkeypatch):
    train(f"{DIALOG} --runDir plain --maxEpoch 2")
    train(f"{DIALOG} --runDir nested --maxEpoch 1")
    adam = optax.adam
    monkeypatch.setattr(
        optax, "adam", lambda *args, **kwargs: optax.chain(optax.identity(), adam(*args, **kwargs))
    )
    train("--runDir nested --resume --maxEpoch 2")
    assert_same_run("plain", "nested")
    kinds = {name.split("/")[1] for name in arrays("nested") if name.startswith("optimizer/")}
    assert kinds == {"mean", "mean_square", "updates"}
