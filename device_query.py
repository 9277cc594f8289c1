"""Describes the CPU and each GPU. `python device_query.py --help` lists the flags."""

import json
import os
from collections.abc import Mapping

from rnn7.devices import host, inventory, plugin
from rnn7.flags import tools as tool_flags
from rnn7.system import console, errors

CPU_NUMBER = -1
UNITS = {"frequency": " MHz", "bandwidth": " KB/s"}


def main(arguments: list[str]) -> None:
    query = tool_flags.parse_query(arguments)
    if query.install_plugin:
        plugin.install()
        return

    devices = {CPU_NUMBER: host.cpu_properties()}  # The keys are the numbers that --gpu takes.
    if query.number != CPU_NUMBER:
        os.environ.update(inventory.device_order(os.environ))
        devices.update(enumerate(inventory.gpu_properties()))
    if query.number is not None:
        if query.number not in devices:
            names = ", ".join(map(_name, devices))
            raise errors.Unavailable(f"there is no GPU {query.number}; found {names}")
        devices = {query.number: devices[query.number]}

    if query.json:
        records = [{"name": _name(number), "properties": devices[number]} for number in devices]
        console.say(json.dumps(records, indent=2))
    else:
        console.say(_table(devices))


def _name(number: int) -> str:
    return "cpu:0" if number == CPU_NUMBER else f"gpu:{number}"


def _table(devices: Mapping[int, inventory.Properties]) -> str:
    rows = []
    for number, properties in devices.items():
        rows.append((_name(number), f"--gpu {number}"))
        fields = dict(properties)
        environment = fields.pop("environment", {})
        for name, value in (fields | environment).items():
            unit = " bytes" if "_size" in name else UNITS.get(name, "")
            rows.append((f"  {name}", f"{value:,}{unit}" if isinstance(value, int) else value))
    return console.table(rows)


if __name__ == "__main__":
    errors.run(main)
