"""A task is a file and a line. The file here is the example in docs/architecture.md."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

from tests.running import FIXTURES, ROOT, summary


def test_the_task_in_the_docs_trains_and_answers_once_it_is_registered():
    shutil.copytree(ROOT, "copy", ignore=shutil.ignore_patterns(".*", "tests", "runs", "docs"))
    page = (ROOT / "docs" / "architecture.md").read_text()
    Path("copy/tasks/question.py").write_text(re.search(r"```python\n(.*?)```", page, re.S)[1])
    with Path("copy/tasks/registry.py").open("a") as registry:
        registry.write("from tasks.question import Question\nTASKS['question'] = Question()\n")

    def run(line):
        return subprocess.run([sys.executable, *line.split()], capture_output=True, text=True)

    flags = f"copy/train.py --task question --data {FIXTURES}/pairs.tsv --validFraction 0"
    assert "only with --task lm" in run(f"{flags} --seqLength 5").stderr
    trained = run(f"{flags} --hiddenSize 32 --learningRate 0.03 --maxEpoch 20 --runDir run")
    assert trained.returncode == 0 and summary("run")["task"] == "question", trained.stderr
    answer = subprocess.run(
        [sys.executable, "copy/eval.py", "--model", "run"],
        input=b"On the roof.",
        capture_output=True,
    )
    assert answer.stdout == b"Where is the cat?\n"
    assert "upgrade rnn7" in run(f"{ROOT}/eval.py --model run").stderr
