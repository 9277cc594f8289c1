"""Writes the log of --logDevicePlacement, from the arrays and from the compiled step's HLO."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Set
from typing import Any, NamedTuple

import jax

from rnn7.system import console

DeviceNames = Mapping[jax.Device, str]
Row = tuple[str, ...]

HOST = "cpu:0"
INSTRUCTION = re.compile(
    r"\s*(?:ROOT )?%?(?P<name>[\w.-]+) = (?P<shape>.*?) (?P<kind>[a-z][\w-]*)\("
)
LOGGED_KINDS = re.compile(r"fusion|dot|custom-call|while|scatter|gather|sort|all-\w+(-start)?")
LAYER_SCOPE = re.compile(
    r"(?:en|de)coder/\w+|(?<=[/(])(?:attention|projection|output|optimizer|embedding rows)(?=[/)])"
)


class Operation(NamedTuple):
    layer: str
    direction: str
    kind: str
    name: str
    shape: str
    on_host: bool


def devices_of(array: Any, names: DeviceNames) -> list[str]:
    """Names the devices that hold an array. A NumPy array is on the host."""
    if not isinstance(array, jax.Array):
        return [HOST]
    return _names_of(array.sharding.device_set, names)


def _names_of(devices: Set[jax.Device], names: DeviceNames) -> list[str]:
    return list(dict.fromkeys(name for device, name in names.items() if device in devices))


def operations(hlo: str) -> Iterator[Operation]:
    """Yields the instructions of compiled HLO that compute something, except inside fusions."""
    fused_computations = set(re.findall(r" fusion\(.*calls=%?([\w.-]+)", hlo))
    computation = ""
    for line in hlo.splitlines():
        if line.endswith("{") and not line.startswith(" "):
            computation = line.removeprefix("ENTRY ").split()[0].lstrip("%")
        match = INSTRUCTION.match(line)
        if match and computation not in fused_computations:
            name, shape, kind = match.groups()
            if LOGGED_KINDS.fullmatch(kind):
                scope = "".join(re.findall(r'op_name="([^"]*)"', line))
                shape = "tuple" if shape.startswith("(") else shape.partition("{")[0]
                on_host = 'execution_thread="host"' in line
                yield Operation(*_layer_and_direction(kind, scope), kind, name, shape, on_host)


def _layer_and_direction(kind: str, scope: str) -> tuple[str, str]:
    """Reads an instruction's `jax.named_scope`, in which JAX marks gradients as transposes."""
    if kind.startswith("all-"):
        return "all-reduce", "gradient"
    match = LAYER_SCOPE.search(scope)
    if not match:
        return "other", "-"
    if match[0] in ("optimizer", "embedding rows"):
        return match[0], "update"
    return match[0], "gradient" if "transpose(" in scope else "forward"


def log(
    step: jax.stages.Compiled, arrays: Mapping[str, Any], names: DeviceNames
) -> tuple[str, str]:
    """Returns a summary for the console, and the full log."""
    array_summary, all_arrays = _array_tables(arrays, names)
    operation_summary, all_operations = _operation_tables(step, names)
    return f"{array_summary}\n\n{operation_summary}", f"{all_arrays}\n\n{all_operations}"


def _array_tables(arrays: Mapping[str, Any], names: DeviceNames) -> tuple[str, str]:
    """Returns a summary, which only counts the optimizer's arrays, and the full table."""
    header = ("array", "shape", "device", "sharding")
    summary: list[Row] = [header]
    full: list[Row] = [header]
    optimizer_counts: Counter[Row] = Counter()
    for group, tree in arrays.items():
        for path, array in jax.tree.leaves_with_path(tree):
            name = f"{group}/{jax.tree_util.keystr(path, simple=True, separator='/')}"
            location = ",".join(devices_of(array, names)), _describe_sharding(array)
            row = (name, f"{array.dtype}{list(array.shape)}", *location)
            full.append(row)
            if group == "optimizer":
                optimizer_counts[location] += 1
            else:
                summary.append(row)
    for devices_and_sharding, count in optimizer_counts.items():
        summary.append(("optimizer state", f"{count} arrays", *devices_and_sharding))
    return console.table(summary), console.table(full)


def _describe_sharding(array: Any) -> str:
    if not isinstance(array, jax.Array):
        return "in host memory"
    if not array.sharding.is_fully_replicated:
        return f"split, {list(array.sharding.shard_shape(array.shape))} each"
    return "replicated" if len(array.sharding.device_set) > 1 else "whole"


def _operation_tables(step: jax.stages.Compiled, names: DeviceNames) -> tuple[str, str]:
    """Returns a summary, which counts each layer's operations by kind, and the full table."""
    shardings = jax.tree.leaves((step.input_shardings, step.output_shardings))
    devices = {device for sharding in shardings for device in sharding.device_set}
    step_devices = ",".join(_names_of(devices, names))

    full: list[Row] = [("layer", "direction", "device", "kind", "name", "shape on each device")]
    kind_counts: dict[Row, Counter[str]] = defaultdict(Counter)
    for operation in operations(step.as_text() or ""):
        group = operation.layer, operation.direction, HOST if operation.on_host else step_devices
        full.append((*group, operation.kind, operation.name, operation.shape))
        kind_counts[group][operation.kind] += 1

    summary: list[Row] = [("layer", "direction", "device", "operations")]
    for key, counts in sorted(kind_counts.items()):
        summary.append((*key, ", ".join(f"{counts[kind]} {kind}" for kind in sorted(counts))))
    return console.table(summary), console.table(full)
