"""How fast the devices that were asked for are taken to be, before any is opened."""

import os
from contextlib import suppress

from rnn7.devices import choice, host, inventory, plugin
from rnn7.devices.settings import Request
from rnn7.system.errors import Failure

CORE, GPU = 8e10, 2e12  # operations a second in training, which is far below their peaks
SCALING = 0.8  # twice the cores are 2 ** SCALING times as fast
MOST_CORES = 16  # that an update can keep busy
PEER_CORES = 4


def expected_speed(request: Request) -> float:
    """Processes that train together must agree, so theirs comes from the flags alone."""
    if request.coordinator:
        return GPU if request.gpu != () and not request.cpu_devices else _of_cores(PEER_CORES)
    if not choice.wants_cpu(request, os.environ) and plugin.installed():
        with suppress(Failure):  # opening the devices will say what is wrong
            found = inventory.find_gpus()
            if choice.choose(request, os.environ, found, lambda names: names[0], "").numbers:
                return GPU
    return _of_cores(request.threads or host.cores())


def _of_cores(count: int) -> float:
    return CORE * float(min(count, MOST_CORES) ** SCALING)
