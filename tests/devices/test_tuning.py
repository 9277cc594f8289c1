import os
import platform
import re
import subprocess

import jax
import pytest

from rnn7.devices import host, isolation, tuning
from rnn7.devices.hardware import Hardware
from rnn7.models import check
from tests.running import settings

DEMO, CORNELL, PLAIN = (100, 300, 3000), (110, 300, 25000), (500, 300, 65)
FAST, SLOW, FOR_WORDS = "print('2 ' * 4)", "print('0.7 ' * 4)", "print(2, 2, 1, 1)"


def precision_for(size, flags="", resumed=None):
    request = settings(f"--kernel jax {flags}").device
    hardware = Hardware({jax.devices()[0]: "cpu:0"}, request, "float32")
    return hardware.with_auto_precision(*size, resumed or {}).precision


@pytest.fixture
def with_bfloat16(monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", os.getcwd())
    monkeypatch.setattr(host, "has_native_bfloat16", lambda: True)


@pytest.mark.parametrize(
    ("size", "flags", "timing", "expected"),
    [
        (DEMO, "", FAST, "float32"),
        (CORNELL, "", FAST, "bfloat16"),
        (CORNELL, "", SLOW, "float32"),
        (CORNELL, "--precision float32", FAST, "float32"),
        (CORNELL, "", FOR_WORDS, "bfloat16"),
        (PLAIN, "", FOR_WORDS, "float32"),
        (PLAIN, "", "sys.exit(1)", "float32"),
        (PLAIN, "", "print('no numbers')", "float32"),
        (PLAIN, "--deterministic", SLOW, "bfloat16"),
    ],
)
def test_auto_takes_bfloat16_only_where_it_was_timed_faster(
    with_bfloat16, monkeypatch, size, flags, timing, expected
):
    monkeypatch.setattr(tuning, "TIMING_PROGRAM", timing)
    assert precision_for(size, flags) == expected


def test_the_timing_is_cached_and_a_resumed_run_keeps_its_precision(with_bfloat16, monkeypatch):
    for timing in (FAST, SLOW):
        monkeypatch.setattr(tuning, "TIMING_PROGRAM", timing)
        assert precision_for(PLAIN) == "bfloat16"
    assert precision_for(PLAIN, resumed={"precision": "float32", "devices": ["cpu:0"]}) == "float32"
    monkeypatch.setattr(host, "has_native_bfloat16", lambda: False)
    assert precision_for(PLAIN, resumed={"precision": "bfloat16"}) == "float32"


def test_the_timing_is_of_float32_over_bfloat16(monkeypatch, capsys):
    def seconds(function, arguments):
        return 1.0 if "bf16" in function.lower(*arguments).as_text() else 3.0

    monkeypatch.setattr(check, "_seconds", seconds)
    check.time_precisions("jax", "[[8, 4, 5]]")
    assert capsys.readouterr().out == "3.0\n"


HEAPS = """
import ctypes
from rnn7.devices.process import choose_devices, open_devices
from rnn7.flags.train import parse
request = parse(["--gpu=-1"]).device
open_devices(request, choose_devices(request))
import jax
jax.jit(lambda x: (x @ x).sum())(jax.numpy.ones((512, 512))).block_until_ready()
ctypes.CDLL(None).malloc_stats()
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc is tuned")
def test_the_threads_of_xla_share_the_one_heap_that_keeps_freed_memory():
    report = subprocess.run(
        isolation.python_command(HEAPS), capture_output=True, text=True, check=True
    )
    assert re.findall(r"Arena \d+", report.stderr) == ["Arena 0"]
