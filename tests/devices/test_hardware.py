"""The branches that only a GPU takes, with stand-ins for JAX's devices."""

from dataclasses import dataclass

import jax
import pytest

from devices import hardware, inventory, properties
from devices.inventory import Gpu
from devices.settings import Request
from errors import Unavailable


@dataclass(frozen=True)
class Card:
    number: int
    platform: str = "gpu"
    process_index: int = 0

    def memory_stats(self):
        return {"bytes_limit": 1000 + self.number}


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
