"""Which of JAX's CUDA plugins suits the cards. Run as a program, it installs that one."""

import shlex
import subprocess
import sys
from collections.abc import Sequence
from importlib import metadata
from importlib.machinery import PathFinder

from rnn7.devices.inventory import Gpu, nvidia_gpus
from rnn7.system import console

# The oldest driver and compute capability of each, in the order in which JAX looks for them.
NEEDS = {"cuda13": (580, (7, 5)), "cuda12": (525, (5, 2))}
PIP = [sys.executable, "-m", "pip"]


def installed() -> str | None:
    return next((name for name in NEEDS if PathFinder.find_spec(f"jax_{name}_plugin")), None)


def suitable(gpus: Sequence[Gpu]) -> str | None:
    """The newest that serves them all. What a card does not tell is taken to be new enough."""

    def serves(gpu: Gpu, driver: int, capability: tuple[int, int]) -> bool:
        major = (gpu.driver or "").partition(".")[0]
        old_driver = major.isdecimal() and int(major) < driver
        return not old_driver and (gpu.capability or capability) >= capability

    return next((name for name in NEEDS if all(serves(it, *NEEDS[name]) for it in gpus)), None)


def too_old(gpus: Sequence[Gpu]) -> str:
    """Why the installed plugin would open a card and then fail to compile; else empty."""
    if not (name := installed()):
        return ""
    least = NEEDS[name][1]
    old = (gpu for gpu in gpus if gpu.capability and gpu.capability < least)
    return next(
        (
            f"{gpu.model} has compute capability {_dotted(gpu.capability)}, and the installed "
            f"{name} plugin needs {_dotted(least)}"
            for gpu in old
        ),
        "",
    )


def advice(gpus: Sequence[Gpu]) -> str:
    """Completes the sentence "To use a GPU, ..."."""
    if not (wanted := suitable(gpus)):
        driver, capability = NEEDS["cuda12"]
        return f"have driver {driver} and compute capability {_dotted(capability)}, or later"
    commands = [[*PIP, "install", f"jax[{wanted}]=={metadata.version('jaxlib')}"]]
    if (present := installed()) not in (None, wanted):
        commands.insert(0, _removal(present))
    return f"check its driver and run `{' && '.join(map(shlex.join, commands))}`"


def install() -> None:
    """A failure is only reported, for the CPU still works."""
    if not (gpus := nvidia_gpus()) or not (wanted := suitable(gpus)):
        return
    if (present := installed()) and wanted in (present, "cuda13"):
        return
    console.note(f"Installing JAX's {wanted} plugin for {gpus[0].model}, which is some gigabytes")
    if present:
        subprocess.run(_removal(present))
    # The newest jaxlib may have no plugin yet, and pip then goes back to one that has.
    if subprocess.run([*PIP, "install", f"jax[{wanted}]<={metadata.version('jaxlib')}"]).returncode:
        console.note("That failed, so runs will use the CPU")


def _removal(name: str | None) -> list[str]:
    return [*PIP, "uninstall", "-y", f"jax-{name}-plugin", f"jax-{name}-pjrt"]


def _dotted(capability: tuple[int, int] | None) -> str:
    return ".".join(map(str, capability or ()))


if __name__ == "__main__":
    install()
