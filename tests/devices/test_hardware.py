"""The branches that only a GPU takes, with stand-ins for JAX's devices."""

from dataclasses import dataclass

import jax
import pytest

from rnn7.devices import hardware, inventory, properties, trials
from rnn7.devices.choice import Choice
from rnn7.devices.inventory import Gpu
from rnn7.devices.settings import Request
from rnn7.system.errors import Unavailable


@dataclass(frozen=True)
class Card:
    number: int
    platform: str = "gpu"
    process_index: int = 0

    def memory_stats(self):
        return {"bytes_limit": 1000 + self.number, "bytes_in_use": 0, "pool_bytes": 30}


@pytest.fixture
def cards(monkeypatch):
    """Three in the machine, of which JAX has opened two."""
    cpus, cards = jax.local_devices(), [Card(0), Card(1)]
    monkeypatch.delenv("JAX_PLATFORMS")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(jax, "local_devices", lambda backend=None: cpus if backend else cards)
    monkeypatch.setattr(
        inventory, "find_gpus", lambda: [Gpu("cuda", f"GPU-{n}", "X") for n in "123"]
    )
    monkeypatch.setattr(properties, "gpu_properties", lambda *_: [{"n": n} for n in range(3)])
    return cards


def test_a_card_gives_its_own_memory_and_properties_and_is_not_tuned_as_a_cpu(cards):
    found = hardware.attach(Request(gpu=(1,)))
    assert found.devices == [cards[1]] and found.free_memory()[1] == 1001
    assert found.facts(())["device_properties"] == [{"name": "gpu:1", "properties": {"n": 1}}]
    assert found.tuned_for(2500, 128, 65) == found


def test_the_cpu_is_taken_when_it_is_asked_for_or_allowed(cards):
    assert hardware.attach(Request()).devices == [cards[0]]
    assert not hardware.attach(Request(gpu=())).tuned_for(2500, 128, 65).on_gpu
    assert not hardware.attach(Request(gpu=(2,), allow_soft_placement=True)).on_gpu
    with pytest.raises(Unavailable, match="GPU 2 is present, but JAX has not opened it"):
        hardware.attach(Request(gpu=(2,)))


def described(monkeypatch, capability="9.0", used="100"):
    environment = {"compute_capability": capability, "memory_used_bytes": used}
    card = {"vendor": "NVIDIA", "model": "X", "memory_size": 1100, "environment": environment}
    monkeypatch.setattr(properties, "gpu_properties", lambda *_: [card] * 3)


def test_memory_that_other_programs_hold_is_not_free(cards, monkeypatch):
    described(monkeypatch, used="900")
    assert hardware.attach(Request()).free_memory()[1] == 1100 - 900 + 30


@pytest.mark.parametrize(
    ("capability", "precision", "rounds"),
    [("7.5", None, False), ("12.0", None, True), ("8.0", "highest", False)],
)
def test_a_run_says_if_float32_is_tf32(cards, monkeypatch, capability, precision, rounds):
    described(monkeypatch, capability)
    with jax.default_matmul_precision(precision):
        assert hardware.attach(Request()).facts(())["tf32"] is rounds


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
def test_a_card_takes_the_fastest_kernel_or_a_resumed_runs(
    cards, monkeypatch, asked, resumed, expected
):
    described(monkeypatch)
    monkeypatch.setattr(trials, "try_all", lambda *_: {"jax": 3.0, "graphs": 2.0, "cudnn": 1.0})
    found = hardware.Hardware({cards[0]: "gpu:0"}, Request(**asked), "float32")
    layer = trials.LayerShape("lstm", "float32", 5, 3, 4, 7)
    assert found.for_training(layer, resumed).kernel == expected


def test_kernels_are_tried_before_the_run_opens_the_card(cards, monkeypatch):
    events, layer = [], trials.LayerShape("lstm", "float32", 5, 3, 4, 7)
    described(monkeypatch)
    monkeypatch.setattr(jax.config, "update", lambda *_: None)
    monkeypatch.setattr(hardware.compile_cache, "enable", lambda **_: None)
    monkeypatch.setattr(hardware.plugin, "installed", lambda: "cuda13")
    monkeypatch.setattr(jax, "local_devices", lambda: events.append("opened") or cards[:1])
    monkeypatch.setattr(jax, "devices", lambda: cards[:1])
    results = {"jax": 3.0, "cudnn": 1.0}
    monkeypatch.setattr(trials, "try_all", lambda *_: events.append("tried") or results)
    found = hardware.start(Request(), Choice("cuda", (0,)), lambda *_: layer)
    assert found.for_training(layer, {}).kernel == "cudnn"
    assert events[0] == "tried" and set(events[1:]) == {"opened"}
