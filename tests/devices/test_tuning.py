import jax
import pytest

from devices import host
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
