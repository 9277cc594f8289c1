"""Makes the choice of devices for this machine."""

import os

from rnn7.devices import choice, inventory, plugin
from rnn7.devices.settings import Request
from rnn7.system import console


def choose_here(request: Request, reserve: choice.Reserve) -> choice.Choice:
    """Among this machine's devices, with a note if it is not what was asked for."""
    if choice.wants_cpu(request, os.environ):
        return choice.Choice()
    found, complaint = inventory.find_gpus(), inventory.nvidia_complaint()
    chosen = choice.choose(request, os.environ, found, reserve, complaint)
    if problem := plugin.too_old(chosen.gpus):
        chosen = choice.instead_of(request, chosen, problem)
    if chosen.notice:
        console.note(chosen.notice)
    return chosen
