"""Brings the checkpoints of earlier releases to today's format, as they are read."""

import re
from typing import Any

import numpy as np

# Version 1 named the optimizer's arrays by their paths in optax 0.2.
OPTAX_PATH = re.compile(r"^optimizer/rule/(?:inner_states/\w+/inner_state/)?0/(\w+)")
FIELDS = {
    "mu": "mean",
    "nu": "mean_square",
    "trace": "momentum",
    "count": "updates",
    "ns_coeffs": "newton_schulz",
}


def from_version_1(
    arrays: dict[str, np.ndarray], header: dict[str, Any]
) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    progress = dict(header["progress"])
    progress["diverged_steps"] = progress.pop("wild_steps")
    steps = {record["epoch"]: record["step"] for record in progress["history"]}
    progress["best_step"] = steps.get(progress["best_epoch"])
    progress["window"] = {"start": int(arrays["step"])}
    begun = progress["step"] - (progress["history"] or [{"step": 0}])[-1]["step"]
    earlier = progress["history"] if begun else progress["history"][:-1]
    progress["earlier_seconds"] = sum(record["seconds"] for record in earlier)
    renamed = {
        OPTAX_PATH.sub(lambda found: f"optimizer/{FIELDS[found[1]]}", name): array
        for name, array in arrays.items()
    }
    return renamed, header | {"progress": progress}
