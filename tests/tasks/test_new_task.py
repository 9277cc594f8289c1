"""A task is a file and a line."""

import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

from rnn7.commands import compare
from rnn7.commands import eval as eval_script
from rnn7.system.errors import BadInput
from tests.running import ROOT, assert_same_run, metrics, settings, summary
from tests.tasks.per_step_task import PerStepRegression

TASK = Path(__file__).with_name("per_step_task.py")
SCRIPTS = """
import shlex, sys
sys.path.insert(0, "copy")
from rnn7.commands import eval, train
from rnn7.system.errors import BadInput
for script, *arguments in map(shlex.split, sys.argv[1:]):
    try:
        {"train": train, "eval": eval}[script].main(arguments)
    except BadInput as error:
        print("Refused", error)
"""


def install(source, name):
    shutil.copytree(ROOT / "rnn7", "copy/rnn7")
    Path("copy/rnn7/tasks/added.py").write_text(source)
    with Path("copy/rnn7/tasks/registry.py").open("a") as registry:
        registry.write(f"from rnn7.tasks.added import {name}\nTASKS[{name}.name] = {name}()\n")


def python(program, *arguments):
    result = subprocess.run(
        [sys.executable, "-c", program, *arguments], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def with_running_sum(series):
    return " ".join(map(str, series)) + "\t" + " ".join(map(str, series.cumsum())) + "\n"


def test_a_number_for_each_step_trains_resumes_shards_exports_and_predicts(capsys):
    assert len(TASK.read_text().splitlines()) < 75
    install(TASK.read_text(), "PerStepRegression")
    random = np.random.default_rng(0)
    series = [random.uniform(-1, 1, 4 + n % 3).round(2) for n in range(125)]
    Path("sums.tsv").write_text("".join(map(with_running_sum, series)))
    Path("bad.tsv").write_text("1 2 3\t1 3\n")
    task = "train --task steps --data sums.tsv --scale 2 --bidirectional --hiddenSize 12"
    flags = f"{task} --batchSize 7 --validFraction 0.2 --learningRate 0.02 --dropout 0.01"
    prompt, sums = "0.5 0.25 -1 0.75 0.5", [0.5, 0.75, -0.25, 0.5, 1]
    output = python(
        SCRIPTS,
        f"{flags} --cpuDevices 2 --maxEpoch 2 --runDir two",
        f"{flags} --maxEpoch 2 --runDir one",
        f"{flags} --maxEpoch 20 --runDir runs/whole",
        f"{flags} --maxSteps 20 --runDir runs/parts",
        "train --runDir runs/parts --resume --scale 4",
        "train --runDir runs/parts --resume --maxSteps 0 --maxEpoch 20",
        "train --initFrom one --data sums.tsv --scale 4",
        f"{flags} --tokenizer word",
        f"{flags} --seqLength 5",
        f"{flags} --recipe auto",
        "train --scale 3",
        "train --task steps --data bad.tsv",
        "eval --model runs/whole --beam 2",
        "eval --model runs/whole --export sums.onnx",
        "eval --model runs/whole --export sums/",
        f"eval --model sums --prompt='{prompt}' --json",
        "eval --model runs/whole --test sums.tsv",
        f"eval --model runs/whole --prompt='{prompt}' --json",
    )
    refused = re.findall(r"Refused --(\w+)", output)
    assert refused == ["scale", "scale", "tokenizer", "seqLength", "recipe", "scale", "beam"]
    assert "only with --task lm" in output and "bad.tsv, line 1: give a number" in output
    assert "perplexity" not in output and "tokens" not in output
    assert_same_run("one", "two", within=1e-4)
    assert_same_run("runs/whole", "runs/parts")
    errors = [epoch["valid_mae"] for epoch in metrics("runs/whole")]
    assert summary("runs/whole")["task"] == "steps"
    assert summary("runs/whole")["best_valid_mae"] == min(errors) < 0.06 < max(errors)

    exported, tested, predicted = map(json.loads, output.splitlines()[-3:])
    predicted = predicted["predicted"]
    assert exported["predicted"] == pytest.approx(predicted, abs=1e-5)
    assert tested["examples"] == 125 and tested["mae"] < 0.06
    assert predicted == pytest.approx(sums, abs=0.2)
    program = "import sys; sys.path.insert(0, 'copy'); import rnn7; "
    program += f"print(rnn7.load('runs/whole').predict([{prompt!r}])[0])"
    assert json.loads(python(program)) == pytest.approx(predicted)

    session = onnxruntime.InferenceSession("sums.onnx")
    header = {k: json.loads(v) for k, v in session.get_modelmeta().custom_metadata_map.items()}
    z_scores = (np.float32(prompt.split()) - header["means"]) / header["deviations"]
    is_missing = np.zeros_like(z_scores)
    (raw,) = session.run(None, {"series": np.float32([z_scores, is_missing]).T})
    assert raw[:, 0] * header["scale"] == pytest.approx(predicted, abs=1e-5)

    compare.main(["one", "runs/whole", "--json"])
    assert [row["run"] for row in json.loads(capsys.readouterr().out)] == ["runs/whole", "one"]
    with pytest.raises(BadInput, match="upgrade rnn7"):  # This process lacks the task.
        eval_script.main(["--model", "one"])


def test_a_long_series_keeps_an_output_for_each_step():
    Path("long.tsv").write_text(with_running_sum(np.ones(200)))
    data = replace(settings("--task regress --data long.tsv").task.data, options={"scale": 1})
    batches = PerStepRegression().dataset(data, None).train.for_training(1, 1)
    (batch,) = batches.epoch((0, 0), 0)
    assert len(batch["series"]) == 200
    assert batch["values"][0, ::-1, 0].tolist() == list(range(1, 201))
