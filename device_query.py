"""Describes the CPU and each GPU. `python device_query.py --help` lists the flags."""

import json
import os

from rnn7.devices import choice, host, inventory, properties
from rnn7.flags import tools as tool_flags
from rnn7.system import console, errors


def main(arguments: list[str]) -> None:
    number, as_json = tool_flags.parse_query(arguments)
    devices = {"cpu:0": host.cpu_properties()}
    if number != -1:
        os.environ.update(choice.device_order(os.environ))
        gpus = properties.gpu_properties(os.environ, inventory.find_gpus())
        devices |= {f"gpu:{index}": each for index, each in enumerate(gpus)}
    if number is not None and number >= 0:
        if (name := f"gpu:{number}") not in devices:
            raise errors.Unavailable(f"there is no GPU {number}; found {', '.join(devices)}")
        devices = {name: devices[name]}
    named = [{"name": name, "properties": each} for name, each in devices.items()]
    console.say(json.dumps(named, indent=2) if as_json else properties.table(named))


if __name__ == "__main__":
    errors.run(main)
