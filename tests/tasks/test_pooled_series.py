"""Series with a label or a number each."""

import csv
import io

import numpy as np
import onnxruntime
import pytest

import rnn7
from rnn7.commands import eval as eval_script
from rnn7.data.reading import Reading, Report
from rnn7.data.roles import Roles
from rnn7.data.series import samples
from rnn7.data.sources import locate
from rnn7.data.values import is_blank
from rnn7.system.errors import BadInput
from rnn7.tasks.registry import TASKS
from rnn7.tasks.series_inputs import SeriesInputs
from tests.data.reading import lines, table, write
from tests.running import read
from tests.served import replies
from tests.tasks.loading import load

ONE = [([n, 1, 2.5, n or None, 4, 5, 6][: 7 - n % 2], "ab"[n % 2]) for n in range(4)]
TWO = [([[value, -n] for value in steps], label) for n, (steps, label) in enumerate(ONE)]


def spelled(steps):
    return ",".join("?" if value is None else str(value) for value in steps)


def ts(form):
    rows = (
        ":".join([*(form(channel) for channel in zip(*steps, strict=True)), label])
        for steps, label in TWO
    )
    return "\n".join(rows)


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.ts", "# Ours\n@classLabel true a b\n@DATA\n" + ts(spelled), TWO),
        (
            "a.ts",
            "@timeStamps true\n@classLabel true a b\n@data\n"
            + ts(
                lambda channel: ",".join(f"(9:0{n},{spelled([x])})" for n, x in enumerate(channel))
            ),
            TWO,
        ),
        ("a.tsv", table(([label, *steps, "NaN"][:8] for steps, label in ONE), "\t"), ONE),
        (
            "a.csv",
            table([(*"qrstuvw", "class")] + [[*[*steps, ""][:7], label] for steps, label in ONE]),
            ONE,
        ),
        (
            "a.csv",
            table(
                [("id", "t", "x", "z", "label")]
                + [
                    (n, t, *step, label)
                    for n, (steps, label) in enumerate(TWO)
                    for t, step in [*enumerate(steps)][::-1]
                ]
            ),
            TWO,
        ),
        ("a.jsonl", lines({"signal": steps, "label": label} for steps, label in TWO), TWO),
    ],
)
def test_each_layout_gives_the_same_series_and_reads_back(name, text, expected):
    examples = read(f"--task classify --data {write(name, text)} --saveData saved").examples[
        "train"
    ]
    values = [(series.values, label) for series, label in examples]
    np.testing.assert_equal(
        values, [(np.array(steps, float).reshape(len(steps), -1), b) for steps, b in expected]
    )
    assert read("--task classify --data saved").examples["train"] == examples
    with pytest.raises(BadInput, match="--vectors: is for texts"):
        read("--task classify --data saved --vectors a.txt")


def test_it_learns_from_arrays_of_unequal_lengths_with_missing_values_and_exports(capsys):
    random = np.random.RandomState(0)
    slopes = random.uniform(-1, 1, 32)
    series = [
        np.c_[slope * np.arange(n % 3 + 6), random.normal(1e4, 1, n % 3 + 6)]
        for n, slope in enumerate(slopes)
    ]
    series[0][2, 0] = np.nan
    flags = {"hiddenSize": 8, "maxEpoch": 20, "learningRate": 0.05, "adversarial": 0, "dropout": 0}
    run = rnn7.train(task="regress", data=(series, slopes), validFraction=0.2, quiet=True, **flags)
    numbers = rnn7.load(run).predict(series)
    assert (
        np.corrcoef(numbers, slopes)[0, 1] > 0.9
        and run.summary["baseline"]["name"] == "the nearest neighbour"
    )

    rows = [(n, *step) for n in (1, 2) for step in series[n]]
    eval_script.main(["--predict", write("a.csv", table([("id", "x", "z"), *rows]))])
    predicted = [
        float(row["predicted"]) for row in csv.DictReader(io.StringIO(capsys.readouterr().out))
    ]
    assert predicted == pytest.approx(numbers[1:3], abs=1e-4)

    bodies = ({"input": value} for value in ([series[1].tolist()], [1, 2, 3]))
    served, of_one_channel = replies(run.path, "predict", *bodies)
    assert served["data"] == [{"predicted": pytest.approx(numbers[1], abs=1e-4)}]
    assert "has 1 channels; give 2" in of_one_channel["error"]["message"]

    tuned = rnn7.train(initFrom=run.path, data=(series, slopes), dryRun=True, quiet=True)
    assert tuned.summary["train_examples"] == 32 - round(0.15 * 32)

    rnn7.load(run).export("a.onnx")
    inputs = load(run.path).inputs
    steps = inputs.encode([inputs.parse(series[0])]).features
    (exported,) = onnxruntime.InferenceSession("a.onnx").run(None, {"series": steps})
    assert exported.item() == pytest.approx(numbers[0], abs=1e-4)


def test_spaces_may_separate_a_label_from_its_steps():
    rows = "".join(f"  {n % 2 + 1:e}" + f"  {n:e}" * 6 + "\n" for n in range(4))
    series, label = read(f"--task classify --data {write('a.txt', rows)}").examples["train"][3]
    assert (series.values.ravel().tolist(), label) == ([3] * 6, "2")


@pytest.mark.parametrize("flags", ["", "--columns text,label"])
def test_numbers_beside_a_text_do_not_make_it_a_series(flags):
    rows = ({"text": f"card {n}", "input_ids": [n, 1, 2], "label": "ab"[n % 2]} for n in range(4))
    data = read(f"--task classify --data {write('a.jsonl', lines(rows))} {flags}")
    assert "card" in data.preprocessor.inputs.lexicon.vocabulary.tokens


def test_a_first_step_is_no_label_unless_the_model_has_it():
    (document,) = locate(write("a.csv", table([range(n, n + 7) for n in (3, 4)])))
    for labels, first in ((["a", "b"], [3, 4]), (["3", "4"], [4, 5])):
        reading = Reading(report=Report(roles=Roles((), (), classes=labels)))
        sample = next(samples.read_samples(document, reading, needs_target=False))
        assert sample.series.values[:2, 0].tolist() == first


def long_table(name, channels):
    """Every value of the channel x is 1, and every value of z is 2."""
    values = [{"x": 1, "z": 2}.get(channel, 3) for channel in channels]
    rows = [(n, *values, "ab"[n % 2]) for n in range(4) for _ in range(3)]
    return write(name, table([("id", *channels, "label"), *rows]))


def test_the_channels_of_a_long_table_are_matched_by_name():
    flags = f"--task classify --data {long_table('a.csv', 'xz')} --testData"
    data = read(f"{flags} {long_table('swapped.csv', 'zx')}")
    inputs = SeriesInputs.from_header(data.preprocessor.to_header())
    assert inputs.parse(data.examples["test"][0][0]).values.tolist() == [[1, 2]] * 3
    with pytest.raises(BadInput, match="has no column 'z'; name the channels x, z"):
        read(f"{flags} {long_table('other.csv', 'xw')}")


@pytest.mark.parametrize("header", [[], [[*(f"t{n}" for n in range(7)), "grade"]]])
def test_a_test_table_without_targets_is_not_scored_against_one_of_its_steps(header):
    rows = header + [[*np.arange(7) + n + 0.5, n % 3 + 0.5] for n in range(8)]
    write("data/train.csv", table(rows))
    write("data/test.csv", table(row[:-1] for row in rows))
    assert "test" not in read("--task regress --data data").examples
    with pytest.raises(BadInput, match="has the steps of the training data, but no target"):
        read("--task regress --data data/train.csv --testData data/test.csv")


def test_a_row_with_no_values_gets_no_prediction():
    rows = [{"series": [1, 2, 3, 4], "label": "a"}, {"series": [2, 3, 4, 5], "label": "b"}]
    preprocessor = read(f"--task classify --data {write('a.jsonl', lines(rows))}").preprocessor
    (document,) = locate(write("b.jsonl", lines([*rows, {"series": []}, {"series": ""}])))
    found = TASKS["classify"].read_rows(preprocessor, document, Reading())
    assert [is_blank(row.text) for row in found] == [False, False, True, True]
