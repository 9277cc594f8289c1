"""Estimates the speed of the requested devices, without opening them."""

import os
from contextlib import suppress

from rnn7.devices import choice, host, inventory, plugin
from rnn7.devices.settings import Request
from rnn7.system.errors import Failure

# These are the FLOP/s that training sustains, which are far below the peaks.
CORE_FLOPS = 8e10
GPU_FLOPS = 2e12
SCALING = 0.8  # Twice the cores are 2 ** SCALING times as fast.
MAX_USEFUL_CORES = 16
ASSUMED_CLUSTER_CORES = 4


def expected_speed(request: Request) -> float:
    """Returns the FLOP/s to expect in training."""
    if request.coordinator:  # All processes must get the same answer, so only the flags count.
        uses_gpu = request.gpu != () and not request.cpu_devices
        return GPU_FLOPS if uses_gpu else _cpu_speed(ASSUMED_CLUSTER_CORES)
    if not choice.wants_cpu(request, os.environ) and plugin.installed():
        with suppress(Failure):  # A missing GPU is reported later, when the devices are opened.
            if choice.choose(request, os.environ, inventory.find_gpus()).numbers:
                return GPU_FLOPS
    return _cpu_speed(request.threads or host.cores())


def _cpu_speed(cores: int) -> float:
    return CORE_FLOPS * float(min(cores, MAX_USEFUL_CORES) ** SCALING)
