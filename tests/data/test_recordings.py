"""Reading tables as recordings, holding some out, and cutting them into windows."""

from pathlib import Path

import numpy as np
import pandas
import pytest

from rnn7 import BadInput
from rnn7.data.series.segments import EncodedRecordings
from rnn7.tasks.registry import TASKS
from tests.running import read, settings

NAN = float("nan")


def table(machines="ab", rows=20):
    steps = np.tile(np.arange(rows), len(machines))
    frame = pandas.DataFrame({"machine_id": np.repeat(list(machines), rows), "time": steps})
    return frame.assign(volts=frame.index * 1.5, charge=frame.index * -0.25)


def recordings(frame, flags="--validFraction 0", columns="volts,charge", **csv):
    frame.to_csv("log.csv", index=False, **csv)
    return read(f"--task signal --data log.csv --columns {columns} {flags}").examples


@pytest.mark.parametrize(
    "order", [["machine_id", "time"], ["time", "machine_id"], ["back", "machine_id"]]
)
def test_rows_that_interleave_or_are_newest_first_give_the_same_recordings(order):
    frame = table()
    shuffled = frame.assign(back=-frame["time"]).sort_values(order).drop(columns="back")
    train = recordings(shuffled, sep=";", decimal=",")["train"]
    assert train.lengths.tolist() == [20, 20]
    assert train.inputs["volts"].tolist() == frame["volts"].tolist()
    assert train.targets["charge"].tolist() == frame["charge"].tolist()


def test_a_time_that_goes_back_is_refused_with_flags_that_work():
    frame = table().rename(columns={"machine_id": "pump"}).replace({"a": 7, "b": 9})
    with pytest.raises(BadInput, match=r"line 22: the time in 'time' has gone back.*--idColumn"):
        recordings(frame)
    assert recordings(frame, "--validFraction 0 --idColumn pump")["train"].lengths.tolist() == [
        20,
        20,
    ]
    assert recordings(frame, "--validFraction 0 --dateFormat none")["train"].lengths.tolist() == [
        40
    ]


def test_a_clock_change_does_not_reorder_the_rows():
    times = pandas.date_range("2024-10-26 22:00", periods=40, freq="15min", tz="Europe/Oslo")
    frame = table("a", 40).assign(time=times.strftime("%Y-%m-%d %H:%M"))
    assert recordings(frame)["train"].inputs["volts"].tolist() == frame["volts"].tolist()


def test_with_only_a_target_named_neither_an_id_nor_the_time_is_an_input():
    frame = table().assign(fault=["none", "leak"] * 20).reset_index()
    inputs = recordings(frame, columns="charge")["train"].inputs
    assert list(inputs) == ["volts", "fault"]
    assert inputs["fault"][:2].tolist() == ["none", "leak"]


def test_validation_takes_whole_recordings_or_groups():
    frame = table("abcdef").assign(site=np.repeat(["x", "y"], 60))
    splits = recordings(frame, "--validFraction 0.3")
    assert splits["valid"].lengths.tolist() == [20, 20]
    volts = [*splits["train"].inputs["volts"], *splits["valid"].inputs["volts"]]
    assert sorted(volts) == frame["volts"].tolist()
    splits = recordings(frame, "--groupColumn site --idColumn machine_id")
    assert splits["train"].lengths.tolist() == splits["valid"].lengths.tolist() == [20] * 3
    assert len({*splits["valid"].groups}) == 1


def test_of_two_recordings_validation_takes_the_last_targets():
    frame = table()
    frame.loc[frame["time"] % 2 == 1, "charge"] = NAN
    splits = recordings(frame, "--validFraction 0.2")
    assert splits["train"].lengths.tolist() == [16, 16]
    assert np.flatnonzero(splits["valid"].has_target()).tolist() == [16, 18, 36, 38]
    assert splits["valid"].inputs["volts"].tolist() == frame["volts"].tolist()


@pytest.mark.parametrize(
    ("values", "flags", "labels"),
    [
        ([0.0, 1.0], "", ("0", "1")),
        ([True, False], "", ("False", "True")),
        (["none", "leak"], "", ("leak", "none")),
        ([2, 10], "--targetType number", ()),
        ([0.5, 1.5], "", ()),
        ([0.5, 1.5], "--targetType label", ("0.5", "1.5")),
    ],
)
def test_text_and_a_few_whole_numbers_are_labels(values, flags, labels):
    table().assign(charge=values * 20).to_csv("log.csv", index=False)
    dataset = read(f"--task signal --data log.csv --columns volts,charge {flags}")
    assert dataset.preprocessor.targets.labels == labels


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        ("a,b\n1,2\n3,4\n", "", "--columns is needed"),
        ("a,b\n1,2\n3,4\n", "--columns a+b,b", "'b' is both an input and a target"),
        ("a,b\n1,2\n3,2\n", "--columns a,b", "'b' is always 2"),
        ("a,b\n1,2\n1,4\n", "--columns a,b", "no input ever changes"),
        ("a,b\n1,2\n2,3\nerr,4\n", "--columns a,b", "line 4: 'err' is not a number"),
        ("a,b,c\n1,2,x\n3,4,y\n", "--columns a,b+c", "A label must be the only target"),
    ],
)
def test_a_table_that_cannot_be_learnt_is_refused(content, flags, message):
    Path("log.csv").write_text(content)
    with pytest.raises(BadInput, match=message):
        read(f"--task signal --data log.csv --validFraction 0 {flags}")


def test_only_an_input_that_gives_the_target_away_is_warned_of():
    random = np.random.default_rng(0)
    used = random.uniform(0, 3, 4000)
    frame = pandas.DataFrame({"used": used, "volts": used + random.normal(0, 0.3, 4000)})
    frame.assign(charge=np.cos(used)).to_csv("log.csv", index=False)
    (warning,) = read("--task signal --data log.csv --columns charge").description.warnings
    assert "one input alone: 'used'." in warning


LENGTHS = np.array([3, 700, 41, 260, 1, 90])


def numbered_rows(has_target):
    rows = np.arange(LENGTHS.sum(), dtype=np.float32)
    targets = np.where(has_target(rows), 0, -1).astype(np.int32)
    return EncodedRecordings(LENGTHS, rows[:, None], targets, rows[None], window_length=8)


def segments_of(batches):
    """Follows each slot from one reset to the next. Returns its rows, and which were scored."""
    segments, current = [], {}
    for batch in batches.epoch((1, 1), 0):
        for slot, resets in enumerate(batch["resets"]):
            if resets:
                current[slot] = []
                segments.append(current[slot])
            is_real = batch["steps"][:, slot]
            rows = batch["series"][is_real, slot, 0].astype(int)
            assert batch["values"][0, is_real, slot].tolist() == rows.tolist()
            current[slot] += zip(rows, batch["targets"][is_real, slot] >= 0, strict=True)
    return [tuple(map(list, zip(*segment, strict=True))) for segment in segments if segment]


def test_scoring_reads_each_recording_once_from_its_start():
    segments = segments_of(numbered_rows(lambda rows: rows >= 0).for_scoring(shards=2))
    expected = np.split(np.arange(LENGTHS.sum()), LENGTHS.cumsum()[:-1])
    assert sorted(rows for rows, _ in segments) == [rows.tolist() for rows in expected]


def test_a_training_segment_stays_in_one_recording_and_warms_up_unless_at_its_start():
    starts = LENGTHS.cumsum() - LENGTHS
    for rows, is_scored in segments_of(numbered_rows(lambda rows: rows >= 0).for_training(3, 2)):
        assert rows == list(range(rows[0], rows[-1] + 1))
        assert not set(rows[1:]) & set(starts)
        warm_up = 0 if rows[0] in starts else 2
        assert is_scored == [False] * warm_up + [True] * (len(rows) - warm_up)


def test_segments_are_drawn_where_the_rare_targets_are():
    segments = segments_of(numbered_rows(lambda rows: rows % 500 == 499).for_training(3, 1))
    assert sum(not any(is_scored) for _, is_scored in segments) <= 3  # The epoch's end cuts those.
    assert len(segments) > 40


def of_lengths(lengths, **columns):
    rows = np.arange(sum(lengths))
    ids = np.repeat(np.arange(len(lengths)), lengths)
    return pandas.DataFrame({"id": ids, "volts": rows * 1.5, "charge": rows * 0.25} | columns)


def test_an_id_separates_recordings_of_one_or_two_rows_unless_it_numbers_the_rows():
    assert recordings(of_lengths([1, 2] * 9))["train"].lengths.tolist() == [1, 2] * 9
    assert recordings(of_lengths([1] * 18))["train"].lengths.tolist() == [18]


def test_an_id_separates_the_recordings_within_a_group():
    frame = of_lengths([5] * 4, site=np.repeat(["x", "y"], 10))
    assert recordings(frame, "--groupColumn site")["train"].lengths.tolist() == [5, 5]


def test_a_row_with_no_id_is_refused():
    frame = table()
    frame.loc[3, "machine_id"] = ""
    with pytest.raises(BadInput, match="line 5: has no 'machine_id'"):
        recordings(frame)


def test_validation_takes_neither_most_of_the_rows_nor_next_to_none():
    for lengths in ([4, 4, 200], [200, 4, 4]):
        splits = recordings(of_lengths(lengths), "--validFraction 0.25")
        assert splits["train"].lengths.tolist() == [length * 3 // 4 for length in lengths]
    assert len(recordings(of_lengths([200, 200, 4]), "")["valid"]) == 200


@pytest.mark.parametrize(
    ("labels", "lengths", "trained"),
    [
        ("aab", [10] * 3, [10, 10]),
        ("abc", [10] * 3, [8, 8, 8]),
        ("a" * 9 + "b", [40], [38]),
    ],
)
def test_training_keeps_rows_of_every_label(labels, lengths, trained):
    fault = np.repeat(list(labels), sum(lengths) // len(labels))
    train = recordings(of_lengths(lengths, fault=fault), "--validFraction 0.2", "volts,fault")
    assert set(train["train"].targets["fault"]) == set(labels)
    assert train["train"].lengths.tolist() == trained


def test_a_column_that_is_empty_in_the_first_file_is_judged_by_the_next():
    Path("logs").mkdir()
    table("a").assign(mode="").to_csv("logs/1.csv", index=False)
    table("b").assign(mode=["on", "off"] * 10).to_csv("logs/2.csv", index=False)
    train = read("--task signal --data logs --columns charge --validFraction 0").examples["train"]
    assert train.inputs["mode"].tolist() == [""] * 20 + ["on", "off"] * 10


def test_held_out_files_need_targets_unless_a_test_file_was_found_by_its_name():
    Path("logs").mkdir()
    table().to_csv("logs/train.csv", index=False)
    table().drop(columns="charge").to_csv("logs/test.csv", index=False)
    table().assign(charge=NAN).to_csv("blank.csv", index=False)
    flags = "--task signal --data logs --columns volts,charge"
    notes = [note for note in read(flags).description.notes if "test.csv" in note]
    assert notes == [f"Not used (no targets): {Path.cwd()}/logs/test.csv"]
    for flag in ("--validData", "--testData"):
        with pytest.raises(BadInput, match=r"blank\.csv: no row has a target"):
            read(f"{flags} {flag} blank.csv")


def test_a_date_format_is_asked_for_only_if_the_order_depends_on_it():
    frame = table("a", 4).assign(time=[f"01/02/2024 10:0{minute}" for minute in (3, 2, 1, 0)])
    assert recordings(frame)["train"].inputs["volts"].tolist() == [4.5, 3, 1.5, 0]
    with pytest.raises(BadInput, match="may have its day or its month first"):
        recordings(table("a", 2).assign(time=["01/02/2024", "02/01/2024"]))
    with pytest.raises(BadInput, match=r"--dateFormat: .* has no column of dates"):
        recordings(table(), "--dateFormat %d/%m/%Y")


def test_a_falling_temperature_is_no_time_and_a_time_may_have_a_unit():
    frame = pandas.DataFrame({"T": [9.5, 7.5, 6.5], "charge": [0.5, 1.5, 2.5]})
    assert recordings(frame, columns="T,charge")["train"].inputs["T"].tolist() == [9.5, 7.5, 6.5]
    timed = table("a").drop(columns="time").assign(**{"Time (s)": np.arange(20) / 10})
    assert list(recordings(timed, columns="charge")["train"].inputs) == ["volts"]


def test_a_first_row_with_the_numbers_of_the_columns_is_no_header():
    frame = pandas.DataFrame([[1, 2, 0.5], [4, 3, 1.5], [7, 9, 2.5]])
    train = recordings(frame, columns="1+2,3", header=False)["train"]
    assert train.targets["3"].tolist() == [0.5, 1.5, 2.5]


def test_many_short_recordings_are_scored_once_and_with_little_padding():
    rows = np.arange(3000, dtype=np.float32)
    short = EncodedRecordings(np.full(1000, 3), rows[:, None], np.zeros(3000, int), rows[None], 256)
    batches = short.for_scoring(shards=1)
    assert [rows for rows, _ in segments_of(batches)] == rows.reshape(-1, 3).tolist()
    assert batches.steps == 16


def test_a_model_is_not_fine_tuned_on_labels_that_it_lacks():
    flags = "--task signal --data log.csv --columns volts,charge"
    table().assign(charge=["low", "high"] * 20).to_csv("log.csv", index=False)
    pretrained = read(flags).preprocessor
    table().assign(charge=["low", "full"] * 20).to_csv("log.csv", index=False)
    with pytest.raises(BadInput, match="cannot learn the new labels full"):
        TASKS["signal"].dataset(settings(flags).task.data, pretrained)
