"""Files that releases wrote. `expected.json` holds what the release itself made of each run."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import safetensors.numpy

import eval as eval_script
from errors import BadInput
from tasks import model_file
from tests.running import FIXTURES, metrics, train

FORMAT_1 = FIXTURES / "format1"
EXPECTED = json.loads((FORMAT_1 / "expected.json").read_text())


@pytest.mark.parametrize("name", EXPECTED)
def test_a_run_of_format_1_scores_answers_and_resumes_as_its_release_did(name, capsys):
    shutil.copytree(FORMAT_1 / name, "run")
    expected, before = EXPECTED[name], metrics("run")
    shutil.copy(FIXTURES / expected["data"], ".")
    eval_script.main(["--model", "run", "--score", expected["data"]])
    scores = [json.loads(line)["logprob"] for line in capsys.readouterr().out.splitlines()]
    assert scores[:4] == pytest.approx(expected["logprobs"], 1e-5)
    eval_script.main("--model run --prompt Where --temperature 0 --length 8".split())
    assert capsys.readouterr().out == expected["output"]

    train(f"--runDir run --resume --maxSteps 0 --maxEpoch {len(before) + 1}")
    *old, new = metrics("run")
    assert old[:-1] == before[:-1]  # the last may have been part of an epoch
    assert {key: new[key] for key in expected["next_epoch"]} == pytest.approx(
        expected["next_epoch"], 1e-5
    )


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
        "version 2 is newer": good.replace(b'"format_version":"1"', b'"format_version":"2"'),
        "not a model file": json.dumps({"a": 1}).encode(),
    }
    for message, content in cases.items():
        Path("model.safetensors").write_bytes(content)
        with pytest.raises(BadInput, match=message):
            model_file.read(Path("model.safetensors"))
