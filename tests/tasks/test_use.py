import io
import json
import os
import pty
import re
import shlex
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

from rnn7.commands import eval as eval_script
from rnn7.data.tokenizers import Cased, Whitespace
from rnn7.data.vocabulary import Vocabulary
from rnn7.inference import model_file, scoring
from rnn7.inference.export import export
from rnn7.inference.loading import load_params, model_of, network_of
from rnn7.inference.settings import EvalSettings
from rnn7.models import weights
from rnn7.models.settings import Architecture
from rnn7.storage import trees
from rnn7.system.errors import BadInput
from rnn7.tasks.generating import TextPreprocessor
from rnn7.tasks.preprocessor import ModelConfig
from tests.reference import network as reference
from tests.running import FIXTURES, finish, start, train
from tests.tasks.loading import load

CHAT, STORY = FIXTURES / "format1" / "dialog", FIXTURES / "format1" / "lm"


@pytest.fixture
def use(capsys):
    def run(line):
        eval_script.main(shlex.split(line))
        return capsys.readouterr()

    return run


def naive_log_prob(folder, prompt, text):
    file = model_file.read(folder)
    encode = file.config.preprocessor.vocabulary.encode
    return -reference.nats(
        file.config.architecture, load_params(file), [(encode(prompt), encode(text))]
    )


def test_pairs_score_as_the_naive_network_scores_them(use):
    output, notes = use(f"--model {CHAT} --score {FIXTURES}/pairs.tsv")
    rows = list(map(json.loads, output.splitlines()))
    assert len(rows) == 23 and rows[1]["tokens"] == 5
    for row in rows:
        assert row["logprob"] == pytest.approx(
            naive_log_prob(CHAT, row["prompt"], row["reply"]), abs=1e-4
        )
    perplexity = np.exp(-sum(row["logprob"] for row in rows) / sum(row["tokens"] for row in rows))
    assert float(re.search(r"perplexity (\S+)", notes)[1]) == pytest.approx(perplexity, abs=1e-3)


def test_the_same_line_scores_the_same_wherever_it_occurs(use):
    Path("lines.txt").write_text("the fox\nthe mill stood still\n\nthe fox")
    rows = list(map(json.loads, use(f"--model {STORY} --score lines.txt").out.splitlines()))
    assert rows[0] == rows[3] and [row["tokens"] for row in rows] == [8, 21, 1, 8]
    assert rows[0]["logprob"] == pytest.approx(naive_log_prob(STORY, "", "the fox"), abs=1e-4)


def test_a_sample_has_its_length_and_follows_its_seed_after_unseen_characters(use):
    first, again, other = (
        use(f"--model {STORY} --prompt 'Ω fox' --length 150 --seed {seed}").out
        for seed in (1, 1, 2)
    )
    assert first == again != other
    assert first.startswith("Ω fox") and len(first) in (155, 156) and "<unk>" not in first


def test_a_chatbot_takes_a_seed_only_when_it_samples(use):
    line = f"--model {CHAT} --prompt hello"
    with pytest.raises(BadInput, match="add --temperature 1"):
        use(f"{line} --seed 2")
    assert use(f"{line} --temperature 9 --seed 2").out != use(f"{line} --temperature 9").out


def test_a_greedy_sample_continues_its_prompt_as_the_naive_network_does(use):
    file = model_file.read(STORY)
    model, ids = file.config, [0, *file.config.preprocessor.vocabulary.encode("The f")]
    for _ in range(70):
        ids.append(reference.log_probs(model.architecture, load_params(file), [], ids)[-1].argmax())
    sample = use(f"--model {STORY} --prompt 'The f' --length 70 --temperature 0 --maxRepeats 0").out
    assert sample.rstrip("\n") == model.preprocessor.vocabulary.decode(ids[1:]).rstrip("\n")


def test_n_best_gives_distinct_replies_and_debug_shows_each_step(use):
    output, notes = use(f"--model {CHAT} --prompt 'Where is the cat?' --beam 4 --nBest 3 --debug")
    assert output.splitlines()[0] == "On the roof." and len(set(output.splitlines())) == 3
    assert [line.split()[0].lower() for line in notes.splitlines()[1:]] == [
        "on",
        "the",
        "roof",
        "￭.",
        "<eos>",
    ]


def test_a_sample_stops_quietly_on_a_closed_pipe():
    process = start(f"eval.py --model {STORY} --length 100000000")
    assert len(process.stdout.read(200)) == 200
    process.stdout.close()
    assert process.wait(60) == 0 and process.stderr.read().count("\n") == 1


def test_a_terminal_gets_a_prompt_and_leaves_on_end_of_input():
    keyboard, terminal = pty.openpty()
    process = start(f"eval.py --model {CHAT}", stdin=terminal)
    os.write(keyboard, b"\nwhere is the CAT?\n\x04")
    result = finish(process, None)
    assert (result.stdout.split("you> "), result.returncode) == (
        ["", "", "bot> On the roof.\n", "\n"],
        0,
    )


@pytest.mark.parametrize("cell", ["lstm", "gru", "rnn"])
@pytest.mark.parametrize(("task", "extras"), [("lm", False), ("dialog", False), ("dialog", True)])
def test_onnxruntime_gives_the_naive_log_probabilities(cell, task, extras):
    shape = Architecture(cell, 2, 7, 4, tie_embeddings=extras, attention=extras)
    vocabulary = Vocabulary(Whitespace(), ["\n", "<unk>", *"abcdef"])
    config = ModelConfig(task, shape, TextPreprocessor(vocabulary, 50))
    params = weights.initialize(network_of(config).weights(), seed=0, bound=0.7)
    file = model_file.ModelFile(Path("model"), config, trees.named({"params": params}))
    export(file, Path("model.onnx"), as_folder=False)
    session, tokens = onnxruntime.InferenceSession("model.onnx"), [0, 4, 2, 7, 7]
    assert json.loads(session.get_modelmeta().custom_metadata_map["tokens"]) == vocabulary.tokens
    if task == "dialog":
        prompt, (log_probs,) = [3, 5, 6], session.run(None, {"prompt": [3, 5, 6], "tokens": tokens})
    else:
        names = [value.name for value in session.get_inputs()[1:]]
        first, *state = session.run(
            None, {"tokens": tokens[:2]} | dict.fromkeys(names, np.zeros((2, 1, 7), "f"))
        )
        rest = session.run(None, {"tokens": tokens[2:]} | dict(zip(names, state, strict=True)))[0]
        prompt, log_probs = [], np.concatenate([first, rest])
    np.testing.assert_allclose(
        log_probs, reference.log_probs(shape, params, prompt, tokens), 0, 1e-5
    )


@pytest.mark.parametrize("folder", [CHAT, STORY, FIXTURES / "format1" / "muon-lstm-char"])
def test_a_long_example_scores_in_chunks_as_the_naive_network_scores_it_whole(monkeypatch, folder):
    monkeypatch.setattr(scoring, "BATCH_TOKENS", 8)
    shapes, score = set(), scoring._score
    monkeypatch.setattr(
        scoring,
        "_score",
        lambda *arguments: shapes.add(arguments[3]["inputs"].shape) or score(*arguments),
    )
    model = load(folder)
    texts = ("where is the cat", " ".join(["on the roof"] * 7))[-len(model.task.fields) :]
    (result,) = model.score([texts])
    assert result.logprob == pytest.approx(naive_log_prob(folder, *("", *texts)[-2:]), 1e-5)
    assert shapes == {(8, 1)}


def test_an_export_replaces_only_an_export(use):
    for _ in range(2):
        use(f"--model {CHAT} --export bot.onnx")
    Path("bot.onnx").write_text("mine")
    with pytest.raises(BadInput, match="rnn7 did not write it"):
        use(f"--model {CHAT} --export bot.onnx")
    assert Path("bot.onnx").read_text() == "mine"


def test_escape_codes_reach_a_pipe_as_they_are_but_never_a_terminal(use, capsys, monkeypatch):
    Path("codes.txt").write_text("\x1b[2J\x9b\x07" * 40)
    train("--task lm --data codes.txt --dryRun")
    train("--task lm --data codes.txt --hiddenSize 8 --maxEpoch 1")
    shown = "".join(capsys.readouterr())
    scored = use("--score codes.txt").out
    assert json.loads(scored)["text"] == Path("codes.txt").read_text()
    assert "\x1b" in use("--length 99").out
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    shown += scored + "".join(use("--length 99 --debug"))
    assert "\\u001b" in shown and not set(shown) & set("\x1b\x9b\x07")


def test_a_chat_keeps_its_context_until_it_is_reset_and_replies_as_it_was_taught(use, monkeypatch):
    train(
        f"--data {FIXTURES}/inputs/support.jsonl --context 3 --validFraction 0 --hiddenSize 32 "
        "--learningRate 0.03 --maxEpoch 90 --saturateEpoch 90"
    )
    said = "my card is BROKEN|Yes|/reset|I want to leave|Yes|/reset"
    said += "|Hello|You stole my money!|/quit|Hello"
    monkeypatch.setattr(sys, "stdin", io.StringIO(said.replace("|", "\n")))
    replies = use("--model " + str(*Path("runs").iterdir())).out.split("\n")
    assert replies[-9:] == [
        "Shall I order a new card?",
        "Your new card is on its way.",
        "",
        "Shall I close your account?",
        "Your account is closed.",
        "",
        "How can I help?",
        "Go to https://bank.example/Help?id=AbC7 and enter code XK-42b. US customers can call us. "
        "It may take until May. Thanks!",
        "",
    ]


@pytest.mark.parametrize("options", [{}, {"beam": 3}, {"temperature": 1.0}, {"length": 1}])
def test_a_reply_is_never_empty_however_likely_the_end_is(options):
    shape, vocabulary = Architecture("gru", 1, 3, 3), Vocabulary(Cased(), ["\n", "<unk>", "⇧", "a"])

    def reply(never_empty):
        preprocessor = TextPreprocessor(vocabulary, 9, never_empty=never_empty)
        config = ModelConfig("dialog", shape, preprocessor)
        network = network_of(config)
        params = weights.initialize(network.weights(), seed=0)
        params["output"]["bias"][:] = np.log([1e6, 1, 1e3, 1])
        ((text,),) = model_of(config, params, network).answers(["a"], EvalSettings(**options))
        return text

    assert reply(never_empty=False) == "" and reply(never_empty=True).lower() == "a"


def test_the_n_best_need_a_beam_as_wide(use):
    with pytest.raises(BadInput, match="--nBest 2: needs a --beam"):
        use(f"--model {CHAT} --nBest 2 --prompt a")
