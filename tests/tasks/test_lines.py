import shlex
from pathlib import Path

import numpy as np
import pytest

from rnn7.commands import eval as eval_script
from rnn7.data.transforms import with_word_dropout
from rnn7.data.vocabulary import END, UNKNOWN
from tests.running import read, train

NAMES = [start + end for start in ("al", "bo", "cy", "di") for end in ("na", "ra", "la", "ma")]


def test_lines_stand_alone_however_they_were_saved():
    Path("clean.txt").write_text("\n".join(NAMES * 2))
    Path("saved.txt").write_text("\ufeff" + " \r\n\r\n".join(NAMES * 2))
    clean, saved = (
        read(f"--task lines --validFraction 0.25 --data {name}.txt") for name in ("clean", "saved")
    )
    assert clean.fingerprint == saved.fingerprint and len(clean.splits["valid"]) == 8
    assert clean.splits["valid"].overlap(clean.train) == 0
    (batch,) = clean.train.for_training(24, 1).epoch((0, 0), 0)
    assert (batch["inputs"][0] == END).all() and (batch["targets"][4] == END).all()


def test_word_dropout_hides_that_share_of_the_inputs_whatever_the_shards():
    Path("a.txt").write_text("\n".join(NAMES * 40))
    split = read("--task lines --validFraction 0 --data a.txt").train
    plain, one, three, late = (
        list(with_word_dropout(split.for_training(20, shards), rate).epoch((1, 1), start))
        for rate, shards, start in ((0, 1, 0), (0.25, 1, 0), (0.25, 3, 0), (0.25, 1, 30))
    )
    inputs = np.array([batch["inputs"] for batch in one])
    assert (inputs[:, 1:] == UNKNOWN).mean() == pytest.approx(0.25, abs=0.03)
    np.testing.assert_equal(
        [batch["targets"] for batch in one], [batch["targets"] for batch in plain]
    )
    np.testing.assert_equal([batch["inputs"][:, :20] for batch in three], inputs)
    np.testing.assert_equal(late, one[30:])


def test_count_prompt_and_novel(capsys):
    Path("names.txt").write_text("\n".join(NAMES))
    Path("known.txt").write_text("\n".join(NAMES[:12]).upper())
    shape = "--hiddenSize 16 --batchSize 16 --learningRate 0.1 --maxEpoch 30 --saturateEpoch 30"
    train(f"--task lines --data names.txt --validFraction 0 {shape} --runDir run")

    def sample(flags):
        capsys.readouterr()
        eval_script.main(shlex.split(f"--model run --topP 0.97 {flags}"))
        output, notes = capsys.readouterr()
        return output.splitlines(), notes

    drawn = sample("--count 200")[0]
    assert len(drawn) == 200 and sum(name in NAMES for name in drawn) > 180
    assert {name[:2] for name in sample("--count 20 --prompt bo")[0]} == {"bo"}
    novel, notes = sample("--count 3 --novel known.txt")
    assert novel == [name for name in dict.fromkeys(drawn) if name not in NAMES[:12]][:3]
    looked_at = drawn.index(novel[-1]) + 1
    assert f"Dropped {looked_at - 3} of {looked_at} samples" in notes


def test_the_heading_of_a_single_column_is_no_line():
    Path("a.csv").write_text("Name\nann\nbo\n")
    assert len(read("--task lines --data a.csv --validFraction 0").train) == 2
