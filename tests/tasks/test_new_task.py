"""A task is a file and a line."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

from rnn7.commands import compare
from rnn7.commands import eval as eval_script
from rnn7.system.errors import BadInput
from tests.running import FIXTURES, ROOT, assert_same_run, metrics, summary

FLOAT_TASK = Path(__file__).with_name("float_task.py")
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


def test_the_task_in_the_docs_trains_and_answers_once_it_is_registered():
    page = (ROOT / "docs" / "architecture.md").read_text()
    install(re.search(r"```python\n(.*?)```", page, re.S)[1], "Question")
    flags = f"train --task question --data {FIXTURES}/pairs.tsv --validFraction 0"
    output = python(
        SCRIPTS,
        f"{flags} --seqLength 5",
        f"{flags} --hiddenSize 32 --learningRate 0.03 --maxEpoch 20 --runDir run",
        "eval --model run --prompt 'On the roof.'",
    )
    assert "only with --task lm" in output and summary("run")["task"] == "question"
    assert output.endswith("\nWhere is the cat?\n")
    with pytest.raises(BadInput, match="upgrade rnn7"):
        eval_script.main(["--model", "run"])


def test_a_task_of_floats_trains_resumes_shards_exports_and_predicts(capsys):
    assert len(FLOAT_TASK.read_text().splitlines()) < 80
    install(FLOAT_TASK.read_text(), "Next")
    wave = 0.9 * np.sin(0.7 * np.arange(130))  # so whole numbers would all be 0
    rows = [" ".join(map(str, wave[n : n + 5])) + f",{wave[n + 5]}" for n in range(125)]
    Path("wave.csv").write_text("\n".join(rows))
    task = "train --task next --data wave.csv --window 3 --hiddenSize 12 --batchSize 7"
    flags = f"{task} --validFraction 0.2 --learningRate 0.02 --dropout 0.02"
    past = rows[7].partition(",")[0]
    output = python(
        SCRIPTS,
        f"{flags} --cpuDevices 2 --maxEpoch 2 --runDir two",
        f"{flags} --maxEpoch 2 --runDir one",
        f"{flags} --maxEpoch 12 --runDir runs/whole",
        f"{flags} --maxSteps 20 --runDir runs/parts",
        "train --runDir runs/parts --resume --window 4",
        "train --runDir runs/parts --resume --maxSteps 0 --maxEpoch 12",
        "train --initFrom one --data wave.csv --window 4",
        f"{flags} --tokenizer word",
        "train --window 3",
        "eval --model runs/whole --beam 2",
        "eval --model runs/whole --export next.onnx",
        "eval --model runs/whole --export next/",
        f"eval --model next --prompt='{past}' --json",
        "eval --model runs/whole --test wave.csv",
        f"eval --model runs/whole --prompt='{past}' --json",
    )
    refused = re.findall(r"Refused --(\w+)", output)
    assert refused == ["window", "window", "tokenizer", "window", "beam"]
    assert "perplexity" not in output and "tokens" not in output
    assert_same_run("one", "two", within=1e-4)
    assert_same_run("runs/whole", "runs/parts")
    errors = [each["valid_mae"] for each in metrics("runs/whole")]
    assert summary("runs/whole")["best_valid_mae"] == min(errors) < 0.03 < max(errors)

    exported, tested, predicted = map(json.loads, output.splitlines()[-3:])
    assert exported == pytest.approx(predicted, abs=1e-5)
    assert tested["examples"] == 125 and tested["mae"] < 0.03
    assert predicted["predicted"] == pytest.approx(wave[12], abs=0.05)
    program = "import sys; sys.path.insert(0, 'copy'); import rnn7; "
    program += f"print(rnn7.load('runs/whole').predict([{past!r}]))"
    assert json.loads(python(program)) == pytest.approx([predicted["predicted"]])
    session = onnxruntime.InferenceSession("next.onnx")
    scale = json.loads(session.get_modelmeta().custom_metadata_map["scale"])
    (found,) = session.run(None, {"past": np.float32(wave[9:12, None, None] / scale)})
    assert found * scale == pytest.approx([predicted["predicted"]], abs=1e-5)

    compare.main(["one", "runs/whole", "--json"])
    assert [each["run"] for each in json.loads(capsys.readouterr().out)] == ["runs/whole", "one"]
