"""Files that releases wrote. `expected.json` holds what the release itself made of each run."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import optax
import pandas
import pytest
import safetensors.numpy

from rnn7.commands import eval as eval_script
from rnn7.inference import model_file
from rnn7.system.errors import BadInput
from tests.running import DIALOG, FIXTURES, arrays, assert_same_run, metrics, train

FORMAT_1 = FIXTURES / "format1"
EXPECTED = {
    f"{file.parent.name}/{name}": expected
    for file in sorted(FIXTURES.glob("format*/expected.json"))
    for name, expected in json.loads(file.read_text()).items()
}


@pytest.mark.parametrize("name", EXPECTED)
def test_a_released_run_scores_answers_and_resumes_as_its_release_did(name, capsys):
    shutil.copytree(FIXTURES / name, "run")
    expected, before = EXPECTED[name], metrics("run")
    shutil.copy(FIXTURES / expected["data"], ".")
    eval_script.main(["--model", "run", "--score", expected["data"]])
    scores = [json.loads(line)["logprob"] for line in capsys.readouterr().out.splitlines()]
    assert scores[:4] == pytest.approx(expected["logprobs"], 1e-5, abs=1e-5)
    decoding = "" if "classify" in name else "--temperature 0 --length 8"
    eval_script.main(f"--model run --prompt Where {decoding}".split())
    assert capsys.readouterr().out == expected["output"]

    train(f"--runDir run --resume --maxSteps 0 --maxEpoch {len(before) + 1}")
    *old, new = metrics("run")
    assert old[:-1] == before[:-1]  # the last may have been part of an epoch
    assert {key: new.get(key) for key in expected["next_epoch"]} == {
        key: value and pytest.approx(value, 1e-5) for key, value in expected["next_epoch"].items()
    }


def test_an_onnx_file_of_format_1_is_what_its_model_exports_today():
    eval_script.main(["--model", str(FORMAT_1 / "lm"), "--export", "lm.onnx"])
    old, new = map(onnxruntime.InferenceSession, (FORMAT_1 / "lm.onnx", "lm.onnx"))
    inputs = {"tokens": [0, 5, 3], "h": np.zeros(old.get_inputs()[1].shape, "f")}
    assert old.get_modelmeta().custom_metadata_map == new.get_modelmeta().custom_metadata_map
    for ours, theirs in zip(new.run(None, inputs), old.run(None, inputs), strict=True):
        np.testing.assert_allclose(ours, theirs, 0, 1e-6)


def test_damaged_foreign_and_newer_files_are_refused():
    good = (FIXTURES / "format1" / "dialog" / "best.safetensors").read_bytes()
    cases = {
        "cut short": good[:-9],
        "checksum": good[:-1] + bytes([good[-1] ^ 1]),
        "damaged": good.replace(b"roof", b"root"),
        "not written by rnn7": safetensors.numpy.save({"a": np.zeros(1)}),
        "version 4 is newer": good.replace(b'"format_version":"1"', b'"format_version":"4"'),
        "not a model file": json.dumps({"a": 1}).encode(),
    }
    for message, content in cases.items():
        Path("model.safetensors").write_bytes(content)
        with pytest.raises(BadInput, match=message):
            model_file.read(Path("model.safetensors"))


def test_a_checkpoints_names_do_not_depend_on_how_optax_nests_its_states(monkeypatch):
    train(f"{DIALOG} --runDir plain --maxEpoch 2")
    train(f"{DIALOG} --runDir nested --maxEpoch 1")
    adam = optax.adam
    monkeypatch.setattr(
        optax, "adam", lambda *it, **by: optax.chain(optax.identity(), adam(*it, **by))
    )
    train("--runDir nested --resume --maxEpoch 2")
    assert_same_run("plain", "nested")
    kinds = {name.split("/")[1] for name in arrays("nested") if name.startswith("optimizer/")}
    assert kinds == {"mean", "mean_square", "updates"}


@pytest.mark.parametrize("name", ["tag", "forecast", "series"])
def test_a_released_run_predicts_a_table_as_its_release_did(name, capsys):
    folder = FIXTURES / "format3" / name
    eval_script.main(["--model", str(folder), "--predict", str(folder / "data.csv")])
    found, expected = (io.StringIO(capsys.readouterr().out), folder / "predicted.csv")
    pandas.testing.assert_frame_equal(*map(pandas.read_csv, (found, expected)), rtol=1e-4)
