import platform
import re
import subprocess

import jax
import pytest

from devices import host, isolation
from devices.hardware import Hardware
from tests.running import settings

DEMO, CORNELL, PLAIN = (100, 300, 3000), (110, 300, 25000), (500, 300, 65)


@pytest.mark.parametrize(
    ("load", "flags", "native", "expected"),
    [
        (DEMO, "", True, "float32"),
        (CORNELL, "", True, "bfloat16"),
        (CORNELL, "", False, "float32"),
        (CORNELL, "--precision float32", True, "float32"),
        (PLAIN, "", True, "bfloat16"),
    ],
)
def test_only_what_the_flags_leave_open_is_tuned(monkeypatch, load, flags, native, expected):
    monkeypatch.setattr(host, "has_native_bfloat16", lambda: native)
    hardware = Hardware({jax.devices()[0]: "cpu:0"}, settings(flags).device, "float32")
    assert hardware.tuned_for(*load).precision == expected


HEAPS = """
import ctypes
from devices.process import open_devices
from flags.train import parse
open_devices(parse(["--gpu=-1"], None).device)
import jax
jax.jit(lambda x: (x @ x).sum())(jax.numpy.ones((512, 512))).block_until_ready()
ctypes.CDLL(None).malloc_stats()
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc is tuned")
def test_the_threads_of_xla_share_the_one_heap_that_keeps_freed_memory():
    report = subprocess.run(isolation.python(HEAPS), capture_output=True, text=True, check=True)
    assert re.findall(r"Arena \d+", report.stderr) == ["Arena 0"]
