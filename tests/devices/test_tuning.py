from pathlib import Path

import jax
import pytest

from devices import host
from devices.hardware import Hardware
from tests.running import FIXTURES, assert_same_run, run, settings, summary

DEMO, CORNELL, CHARACTERS = (130, 300, 3000), (110, 300, 25000), (2500, 128, 65)


@pytest.mark.parametrize(
    ("load", "flags", "native", "cores", "expected"),
    [
        (DEMO, "", True, 2, ("float32", 1)),
        (CORNELL, "", True, 2, ("bfloat16", 1)),
        (CORNELL, "", False, 2, ("float32", 1)),
        (CORNELL, "--precision float32", True, 2, ("float32", 1)),
        (CHARACTERS, "", True, 2, ("bfloat16", 2)),
        (CHARACTERS, "", False, 1, ("float32", 1)),
        (CHARACTERS, "--cpuDevices 1", False, 2, ("float32", 1)),
    ],
)
def test_only_what_the_flags_leave_open_is_tuned(monkeypatch, load, flags, native, cores, expected):
    monkeypatch.setattr(host, "has_native_bfloat16", lambda: native)
    monkeypatch.setattr(host, "cores", lambda: cores)
    hardware = Hardware({jax.devices()[0]: "cpu:0"}, settings(flags).device, "float32")
    tuned = hardware.tuned_for(*load)
    assert (tuned.precision, len(tuned.devices)) == expected


@pytest.mark.skipif(host.cores() < 2, reason="needs two cores")
def test_shards_train_as_one_device_does_and_are_named_as_one():
    Path("long.txt").write_text((FIXTURES / "story.txt").read_text() * 30)
    shape = "--hiddenSize 16 --batchSize 15 --seqLength 100"
    line = f"train.py --task lm --data long.txt --dropout 0.2 {shape} --gpu -1 --maxEpoch 2"
    assert "all-reduce" in run(f"{line} --runDir shards --logDevicePlacement").stderr
    run(f"{line} --runDir one --cpuDevices 1")
    assert summary("shards")["devices"] == ["cpu:0"]
    assert_same_run("shards", "one", within=1e-5)
