"""--sourceTokenizer, and pronouncing dictionaries."""

import json
import shutil
from pathlib import Path

import pytest

from rnn7.commands import eval as eval_script
from rnn7.system.errors import BadInput
from rnn7.tasks.registry import TASKS
from tests.running import FIXTURES, metrics, read, settings, train

DICTIONARY = """\
;;; made up
blick B L IH1 K
blick(2) B L IY1 K # rare
blick(3) B L IH2 K
dob D AA1 B
lod L AA1 D
kib K IH1 B
"""
SIDES = "--data words.dict --sourceTokenizer char --tokenizer whitespace"


@pytest.fixture(autouse=True)
def dictionary(in_an_empty_folder):
    Path("words.dict").write_text(DICTIONARY)


def test_each_side_has_its_own_tokens_and_stress_goes_only_if_the_format_is_named():
    dataset = read(f"{SIDES} --format cmudict")
    assert dataset.description.preview[:4] == [
        "> b l i c k",
        "< B L IH K",
        "> b l i c k",
        "< B L IY K",
    ]
    assert set(dataset.preprocessor.source.tokens[2:]) == set("blickdo")
    assert set(dataset.preprocessor.vocabulary.tokens[2:]) == {"B", "L", "IH", "IY", "K", "D", "AA"}
    assert len(dataset.train) == 5 and TASKS["dialog"].target_counts(dataset).sum() == 2 * 5 + 3 * 4
    assert read(SIDES).description.preview[1] == "< B L IH1 K"


@pytest.mark.parametrize("fraction", [0.25, 0.5, 0.75])
def test_a_words_variants_stay_in_one_split(fraction):
    held = read(f"{SIDES} --validFraction {fraction}").examples["valid"]
    assert [word for word, _ in held].count("blick") in (0, 3)


def test_a_turn_that_is_both_a_reply_and_a_prompt_is_read_both_ways():
    Path("chat.txt").write_text("ab c\nd ef\ng\n")
    line = "--data chat.txt --format transcript --context 2 --tokenizer whitespace"
    examples = read(f"{line} --sourceTokenizer char").description.preview
    assert examples == ["> a b ▁ c", "< d ef", "> a b ▁ c <eos> d ▁ e f", "< g"]


def test_a_model_of_format_3_says_words_and_is_right_if_it_gives_any_variant(capsys):
    """It was trained on the dictionary above, less the variants."""
    Path("run").mkdir()
    shutil.copy(FIXTURES / "format3" / "spelling.safetensors", "run/best.safetensors")
    eval_script.main(["--model", "run", "--prompt", "Dob"])
    assert capsys.readouterr().out == "D AA B\n"
    eval_script.main(["--model", "run", "--test", "words.dict"])
    result = json.loads(capsys.readouterr().out)
    assert (result["exact"], result["any_exact"]) == (4 / 5, 1)
    train("--initFrom run --data words.dict --format cmudict --maxEpoch 1 --runDir more")
    assert metrics("more")[0]["train_loss"] < 1  # guessing gives 2.2
    with pytest.raises(BadInput, match="--sourceTokenizer word: the model of --initFrom has char"):
        settings("--initFrom run --data words.dict --sourceTokenizer word")
