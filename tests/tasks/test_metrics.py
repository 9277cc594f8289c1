"""What a model says: in batches, as JSON, and measured against references."""

import io
import json
import math
import subprocess
import sys
from pathlib import Path

import pytest

from rnn7.commands import eval as eval_script
from rnn7.inference.settings import EvalSettings
from rnn7.system.errors import BadInput
from rnn7.tasks import metrics
from tests.running import DIALOG, FIXTURES, LM, finish, start, summary, train
from tests.tasks.loading import load

CHAT, STORY = (FIXTURES / "format1" / name for name in ("dialog", "lm"))
PAIRS = [line.split("\t") for line in (FIXTURES / "pairs.tsv").read_text().splitlines()]


@pytest.fixture
def evaluate(capsys, monkeypatch):
    def run(line, piped=""):
        capsys.readouterr()
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(piped.encode())))
        eval_script.main(line.split())
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize(
    ("path", "options"),
    [
        (CHAT, {}),
        (CHAT, {"beam": 3, "n_best": 2}),
        (CHAT, {"temperature": 3.0, "length": 70}),
        (STORY, {"length": 70, "top_k": 5}),
    ],
)
def test_a_batch_gives_what_each_prompt_gives_alone(path, options):
    model = load(path)
    decoding, prompts = model.decoding(EvalSettings(**options)), [prompt for prompt, _ in PAIRS]
    for turn, together in enumerate(model.generate(prompts, decoding)):
        (alone,) = model.generate([prompts[turn]], decoding, [turn])
        assert together == [(text, pytest.approx(logprob, abs=1e-3)) for text, logprob in alone]


def test_json_gives_each_output_with_the_log_probability_that_score_gives(evaluate):
    printed = evaluate(f"--model {CHAT} --json", "Where is the cat?\n\n/quit\nHello\n")
    reply, blank = map(json.loads, printed.splitlines())
    (score,) = load(CHAT).score([("Where is the cat?", "On the roof.")])
    assert reply == {"text": "On the roof.", "logprob": pytest.approx(score.logprob, abs=1e-5)}
    assert blank["text"] == ""


def test_a_language_model_continues_each_piped_line(evaluate):
    flags = f"--model {STORY} --temperature 0 --length 9"
    alone = [evaluate(f"{flags} --prompt {prompt}") for prompt in ("The", "And")]
    assert evaluate(flags, "\ufeffThe\r\nAnd") == "".join(alone) and alone[1].startswith("And")
    with pytest.raises(BadInput, match="--beam: a test of --task lm decodes nothing"):
        evaluate(f"--model {STORY} --test {FIXTURES}/story.txt --beam 2")


def test_a_program_that_writes_one_line_and_waits_gets_its_answer():
    process = start(f"eval.py --model {CHAT}")
    for _ in range(2):
        print("Where is the cat?", file=process.stdin, flush=True)
        assert process.stdout.readline() == "On the roof.\n"
    assert finish(process).returncode == 0


def test_every_example_counts_and_the_scores_are_those_of_sacrebleus_own_command(evaluate):
    pairs = [*PAIRS[:9], ("Hello?", "word " * 80 + "zebra"), ("Hello?", ""), ("", "Hi.")]
    Path("held.jsonl").write_text("\n".join(json.dumps({"q": q, "a": a}) for q, a in pairs))
    result = json.loads(evaluate(f"--model {CHAT} --test held.jsonl"))
    outputs = evaluate(f"--model {CHAT}", "".join(f"{prompt}\n" for prompt, _ in pairs))
    Path("references").write_text("".join(f"{reply}\n" for _, reply in pairs))
    command = [sys.executable, *"-m sacrebleu references -m bleu chrf -b -w 6".split()]
    printed = subprocess.run(command, input=outputs, capture_output=True, text=True, check=True)
    assert [result["bleu"], result["chrf"]] == pytest.approx(json.loads(printed.stdout), abs=1e-5)
    right = sum(
        output == reply for output, (_, reply) in zip(outputs.splitlines(), pairs, strict=True)
    )
    assert (result["examples"], result["exact"]) == (12, right / 12) and 0 < right < 12
    assert result["perplexity"] == pytest.approx(math.exp(result["loss"]))


def test_chinese_is_scored_by_its_characters():
    assert metrics.of_texts(["我们今天去学校了"], ["我们今天去学校吧"])["bleu"] > 80


@pytest.mark.parametrize(
    "text",
    [
        "これはわたしのほんです。",
        "ฉันชอบกินข้าวผัด",
        "ខ្ញុំចូលចិត្តញ៉ាំបាយ",
        "我用iPhone打电话",
        "It is a cat.",
    ],
)
def test_a_perfect_output_scores_100_in_any_script(text):
    scores = metrics.of_texts([text], [text])
    assert scores["bleu"] == pytest.approx(100) and scores["token_error_rate"] == 0


def test_the_token_error_rate_is_the_edits_over_the_true_length():
    scores = metrics.of_texts(["K IH T AH N", "", "A B C"], ["S IH T IH NG Z", "A", "A C"])
    assert scores["token_error_rate"] == (4 + 1 + 1) / 9
    assert metrics.of_texts(["ほんです"], ["ほんでした"])["token_error_rate"] == 2 / 5


@pytest.mark.parametrize(("flags", "file"), [(DIALOG, "pairs.tsv"), (LM, "story.txt")])
def test_a_run_reports_what_test_gives_for_its_best_model(evaluate, flags, file):
    train(f"{flags} --testData {FIXTURES / file} --learningRate 0.05 --maxEpoch 9 --runDir run")
    result = json.loads(evaluate(f"--model run --test {FIXTURES / file}"))
    for name in result.keys() - {"examples", "perplexity", "signature", "token_error_rate"}:
        assert summary("run")[f"test_{name}"] == pytest.approx(result[name], 1e-4)
