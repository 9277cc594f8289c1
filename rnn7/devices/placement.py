"""The placement log, read from the arrays and from the compiled step itself."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import jax

from rnn7.system import console

Names = Mapping[jax.Device, str]

HOST = "cpu:0"
INSTRUCTION = re.compile(
    r"\s*(?:ROOT )?%?(?P<name>[\w.-]+) = (?P<shape>.*?) (?P<kind>[a-z][\w-]*)\("
)
WORK = re.compile(r"fusion|dot|custom-call|while|scatter|gather|sort|all-\w+(-start)?")
LAYER = re.compile(
    r"(?:en|de)coder/\w+|(?<=[/(])(?:attention|projection|output|optimizer|embedding rows)(?=[/)])"
)


class Operation(NamedTuple):
    layer: str
    direction: str
    kind: str
    name: str
    shape: str
    on_host: bool


def homes(array: Any, names: Names) -> list[str]:
    if not isinstance(array, jax.Array):
        return [HOST]
    return _named(array.sharding.device_set, names)


def _named(devices: set[jax.Device], names: Names) -> list[str]:
    return list(dict.fromkeys(name for device, name in names.items() if device in devices))


def operations(text: str) -> Iterator[Operation]:
    """The instructions of compiled HLO that do work, less those inside a fusion."""
    fused = set(re.findall(r" fusion\(.*calls=%?([\w.-]+)", text))
    computation = ""
    for line in text.splitlines():
        if line.endswith("{") and not line.startswith(" "):
            computation = line.removeprefix("ENTRY ").split()[0].lstrip("%")
        match = INSTRUCTION.match(line)
        if not match or computation in fused or not WORK.fullmatch(match["kind"]):
            continue
        scope = "".join(re.findall(r'op_name="([^"]*)"', line))
        layer = found[0] if (found := LAYER.search(scope)) else "other"
        direction = "gradient" if "transpose(" in scope else "forward"
        if match["kind"].startswith("all-"):
            layer, direction = "all-reduce", "gradient"
        elif layer in ("optimizer", "embedding rows"):
            direction = "update"
        elif layer == "other":
            direction = "-"
        shape = "tuple" if match["shape"].startswith("(") else match["shape"].partition("{")[0]
        on_host = 'execution_thread="host"' in line
        yield Operation(layer, direction, match["kind"], match["name"], shape, on_host)


def log(step: jax.stages.Compiled, arrays: Mapping[str, Any], names: Names) -> tuple[str, str]:
    """A screen or two, and the full list."""
    shardings = jax.tree.leaves((step.input_shardings, step.output_shardings))
    used = {device for sharding in shardings for device in sharding.device_set}
    everywhere = ",".join(_named(used, names))

    rows = [
        _array_row(group, path, leaf, names)
        for group, tree in arrays.items()
        for path, leaf in jax.tree.leaves_with_path(tree)
    ]
    moments = Counter(row[2:] for row in rows if row[0].startswith("optimizer/"))
    brief_rows = [row for row in rows if not row[0].startswith("optimizer/")] + [
        ("optimizer state", f"{count} arrays", *home) for home, count in moments.items()
    ]

    work = [
        (each.layer, each.direction, HOST if each.on_host else everywhere, *each[2:5])
        for each in operations(step.as_text() or "")
    ]
    kinds: dict[tuple[str, ...], Counter[str]] = defaultdict(Counter)
    for row in sorted(work):
        kinds[row[:3]][row[3]] += 1
    brief_work = [
        (*key, ", ".join(f"{count} {kind}" for kind, count in counts.items()))
        for key, counts in kinds.items()
    ]

    array_head, work_head = (
        ("array", "shape", "device", "sharding"),
        ("layer", "direction", "device"),
    )
    brief_head = (*work_head, "operations")
    full_head = (*work_head, "kind", "name", "shape on each device")
    return (
        f"{console.table([array_head, *brief_rows])}\n\n{console.table([brief_head, *brief_work])}",
        f"{console.table([array_head, *rows])}\n\n{console.table([full_head, *work])}",
    )


def _array_row(group: str, path: Any, array: Any, names: Names) -> tuple[str, ...]:
    if not isinstance(array, jax.Array):
        sharding = "in host memory"
    elif not array.sharding.is_fully_replicated:
        sharding = f"split, {list(array.sharding.shard_shape(array.shape))} each"
    else:
        sharding = "replicated" if len(array.sharding.device_set) > 1 else "whole"
    name = f"{group}/{jax.tree_util.keystr(path, simple=True, separator='/')}"
    return name, f"{array.dtype}{list(array.shape)}", ",".join(homes(array, names)), sharding
