"""The branches that only a GPU takes, with mocks of JAX's devices."""

from dataclasses import dataclass

import jax
import pytest

from rnn7.devices import hardware, inventory, tuning
from rnn7.devices.choice import Choice
from rnn7.devices.inventory import Gpu
from rnn7.devices.settings import LayerShape, Request
from rnn7.system.errors import Unavailable

LAYER = LayerShape("lstm", "float32", 5, 3, 4, 7)


@dataclass(frozen=True)
class MockGpu:
    number: int
    platform: str = "gpu"
    process_index: int = 0

    def memory_stats(self):
        return {"bytes_limit": 1000 + self.number, "bytes_in_use": 0, "pool_bytes": 30}


@pytest.fixture
def gpus(monkeypatch):
    """Mocks a machine with three GPUs, of which JAX has opened two."""
    cpus = jax.local_devices()
    gpus = [MockGpu(0), MockGpu(1)]
    monkeypatch.delenv("JAX_PLATFORMS")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(jax, "local_devices", lambda backend=None: cpus if backend else gpus)
    monkeypatch.setattr(
        inventory, "find_gpus", lambda: [Gpu("cuda", f"GPU-{n}", "X") for n in "123"]
    )
    monkeypatch.setattr(inventory, "gpu_properties", lambda: [{"n": n} for n in range(3)])
    return gpus


def test_a_gpu_gives_its_own_memory_and_properties_and_is_not_tuned_as_a_cpu(gpus):
    opened = hardware.attach(Request(gpu=(1,)))
    assert opened.devices == [gpus[1]] and opened.free_memory()[1] == 1001
    assert opened.facts(())["device_properties"] == [{"name": "gpu:1", "properties": {"n": 1}}]
    assert opened.with_auto_precision(2500, 128, 65, {}) == opened


def test_the_cpu_is_taken_when_it_is_asked_for_or_allowed(gpus):
    assert hardware.attach(Request()).devices == [gpus[0]]
    assert not hardware.attach(Request(gpu=())).with_auto_precision(2500, 128, 65, {}).on_gpu
    assert not hardware.attach(Request(gpu=(2,), allow_soft_placement=True)).on_gpu
    with pytest.raises(Unavailable, match="GPU 2 is present, but JAX has not opened it"):
        hardware.attach(Request(gpu=(2,)))


def describe_gpus(monkeypatch, capability="9.0", used="100"):
    environment = {"compute_capability": capability, "memory_used_bytes": used}
    properties = {"vendor": "NVIDIA", "model": "X", "memory_size": 1100, "environment": environment}
    monkeypatch.setattr(inventory, "gpu_properties", lambda: [properties] * 3)


def test_memory_that_other_programs_hold_is_not_free(gpus, monkeypatch):
    describe_gpus(monkeypatch, used="900")
    assert hardware.attach(Request()).free_memory()[1] == 1100 - 900 + 30


@pytest.mark.parametrize(
    ("capability", "precision", "uses_tf32"),
    [("7.5", None, False), ("12.0", None, True), ("8.0", "highest", False)],
)
def test_a_run_says_if_float32_is_tf32(gpus, monkeypatch, capability, precision, uses_tf32):
    describe_gpus(monkeypatch, capability)
    with jax.default_matmul_precision(precision):
        assert hardware.attach(Request()).facts(())["tf32"] is uses_tf32


@pytest.mark.parametrize(
    ("asked", "resumed", "expected"),
    [
        ({}, {}, "cudnn"),
        ({"kernel": "jax"}, {}, "jax"),
        ({"deterministic": True}, {}, "jax"),
        ({}, {"kernel": "graphs", "devices": ["gpu:1"]}, "graphs"),
        ({}, {"kernel": "jax", "devices": ["gpu:0"]}, "jax"),
        ({}, {"kernel": "jax", "devices": ["cpu:0"]}, "cudnn"),
        ({"kernel": "native"}, {"kernel": "jax", "devices": ["gpu:0"]}, "cudnn"),
    ],
)
def test_a_gpu_takes_the_fastest_kernel_or_a_resumed_runs(
    gpus, monkeypatch, asked, resumed, expected
):
    describe_gpus(monkeypatch)
    monkeypatch.setattr(tuning, "run_trials", lambda *_: {"jax": 3.0, "graphs": 2.0, "cudnn": 1.0})
    opened = hardware.Hardware({gpus[0]: "gpu:0"}, Request(**asked), "float32")
    assert opened.for_training(LAYER, resumed).kernel == expected


@pytest.fixture
def events(gpus, monkeypatch):
    """Lets `hardware.start` run on a mock GPU, and records the trials and the opening."""
    events = []
    describe_gpus(monkeypatch)
    monkeypatch.setattr(jax.config, "update", lambda *_: None)
    monkeypatch.setattr(hardware.cache, "configure_jax_cache", lambda **_: None)
    monkeypatch.setattr(hardware.plugin, "installed", lambda: "cuda13")
    monkeypatch.setattr(jax, "local_devices", lambda: events.append("opened") or gpus[:1])
    monkeypatch.setattr(jax, "devices", lambda: gpus[:1])
    results = {"jax": 3.0, "cudnn": 1.0}
    monkeypatch.setattr(tuning, "run_trials", lambda *_: events.append("tried") or results)
    return events


def test_kernels_are_tried_before_the_run_opens_the_gpu(events):
    opened = hardware.start(Request(), Choice("cuda", (0,)), lambda *_: LAYER)
    assert opened.for_training(LAYER, {}).kernel == "cudnn"
    assert events[0] == "tried" and set(events[1:]) == {"opened"}


def test_a_users_own_layer_trains_in_jax_on_a_gpu_with_no_trials(events):
    opened = hardware.start(Request(), Choice("cuda", (0,)), lambda *_: None)
    assert opened.for_training(None, {}).kernel == "jax"
    assert opened.for_training(None, {"kernel": "cudnn", "devices": ["gpu:0"]}).kernel == "jax"
    assert opened.on_gpu and "tried" not in events


def test_a_users_own_layer_refuses_the_native_kernel_on_a_gpu(events):
    opened = hardware.start(Request(kernel="native"), Choice("cuda", (0,)), lambda *_: None)
    with pytest.raises(Unavailable, match=r"layer of your own .* use --kernel auto"):
        opened.for_training(None, {})
    assert "tried" not in events


@pytest.mark.parametrize(
    ("requested", "expected"), [("auto", "native"), ("native", "native"), ("jax", "jax")]
)
def test_a_users_own_layer_leaves_the_cpus_kernel_as_usual(monkeypatch, requested, expected):
    monkeypatch.setattr(hardware.kernels, "_loaded", {"float32"})
    opened = hardware.attach(Request(gpu=(), kernel=requested))
    assert opened.for_training(None, {}).kernel == expected
