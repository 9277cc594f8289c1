"""Chooses and installs the CUDA plugin of JAX that suits the machine's GPUs."""

import shlex
import subprocess
import sys
from collections.abc import Sequence
from importlib import metadata
from importlib.machinery import PathFinder
from typing import NamedTuple

from rnn7.devices.inventory import Gpu, nvidia_gpus
from rnn7.system import console


class Requirement(NamedTuple):
    """The oldest driver and compute capability that a plugin supports."""

    driver: int
    capability: tuple[int, int]

    def is_met_by(self, gpu: Gpu) -> bool:
        """Assumes that whatever the GPU does not report is new enough."""
        major = (gpu.driver or "").partition(".")[0]
        if major.isdecimal() and int(major) < self.driver:
            return False
        return gpu.capability is None or gpu.capability >= self.capability


# JAX looks for the plugins in this order.
PLUGINS = {"cuda13": Requirement(580, (7, 5)), "cuda12": Requirement(525, (5, 2))}
PIP = [sys.executable, "-m", "pip"]


def installed() -> str | None:
    """Returns the name of the plugin that JAX would load, if any."""
    return next((name for name in PLUGINS if PathFinder.find_spec(f"jax_{name}_plugin")), None)


def newest_for(gpus: Sequence[Gpu]) -> str | None:
    """Returns the name of the newest plugin that supports all the GPUs, if any."""
    for name, requirement in PLUGINS.items():
        if all(requirement.is_met_by(gpu) for gpu in gpus):
            return name
    return None


def incompatibility(gpus: Sequence[Gpu]) -> str:
    """Explains why the installed plugin would open a GPU and then fail to compile, if it would."""
    name = installed()
    for gpu in gpus:
        if name and gpu.capability and gpu.capability < PLUGINS[name].capability:
            return (
                f"{gpu.model} has compute capability {_dotted(gpu.capability)}, and the installed "
                f"{name} plugin needs {_dotted(PLUGINS[name].capability)}"
            )
    return ""


def advice(gpus: Sequence[Gpu]) -> str:
    """Returns the end of the sentence "To use a GPU, ..."."""
    wanted = newest_for(gpus)
    if not wanted:
        driver, capability = PLUGINS["cuda12"]
        return f"have driver {driver} and compute capability {_dotted(capability)}, or later"
    commands = [[*PIP, "install", f"jax[{wanted}]=={metadata.version('jaxlib')}"]]
    current = installed()
    if current and current != wanted:
        commands.insert(0, _uninstall_command(current))
    return f"check its driver and run `{' && '.join(map(shlex.join, commands))}`"


def install() -> None:
    """Installs the plugin for this machine's NVIDIA GPUs, if it has any and needs one.

    A failure is reported but is not an error, because training still works on the CPU.
    """
    gpus = nvidia_gpus()
    wanted = newest_for(gpus)
    if not gpus or not wanted:
        return
    current = installed()
    if current and all(PLUGINS[current].is_met_by(gpu) for gpu in gpus):
        return
    console.note(f"Installing JAX's {wanted} plugin for {gpus[0].model}, which is some gigabytes")
    if current:
        subprocess.run(_uninstall_command(current))
    # The newest jaxlib may have no plugin yet. With <=, pip falls back to a version that has one.
    command = [*PIP, "install", f"jax[{wanted}]<={metadata.version('jaxlib')}"]
    if subprocess.run(command).returncode:
        console.note("The plugin could not be installed, so runs will use the CPU")


def _uninstall_command(name: str) -> list[str]:
    return [*PIP, "uninstall", "-y", f"jax-{name}-plugin", f"jax-{name}-pjrt"]


def _dotted(capability: tuple[int, int]) -> str:
    return ".".join(map(str, capability))
