"""Upgrades files of earlier format versions as they are read.

| Version | What is new                                                                     |
| 2       | A checkpoint names the optimizer's arrays by their meaning, and tracks more.    |
| 3       | The header may have more keys, such as `pieces`, `temperature` and `threshold`. |
| 4       | The layer may be a user's own.                                                  |

Only a checkpoint of version 1 needs changes. The other versions differ by optional keys.
"""

import re
from typing import Any

import numpy as np

Arrays = dict[str, np.ndarray]
Header = dict[str, Any]

# This maps the fields of optax's states to their names in a checkpoint since version 2. If optax
# renames a field, add its new name, and keep the old one for version 1.
OPTIMIZER_STATE_NAMES = {
    "mu": "mean",
    "nu": "mean_square",
    "trace": "momentum",
    "count": "updates",
    "ns_coeffs": "newton_schulz",
}
# Version 1 named the optimizer's arrays by their paths in optax 0.2.
OPTAX_PATH = re.compile(r"^optimizer/rule/(?:inner_states/\w+/inner_state/)?0/(\w+)")


def upgrade(version: int, arrays: Arrays, header: Header) -> tuple[Arrays, Header]:
    is_checkpoint = "step" in arrays
    if version == 1 and is_checkpoint:
        progress = _upgrade_progress(header["progress"], int(arrays["step"]))
        arrays = {_upgrade_name(name): array for name, array in arrays.items()}
        header = header | {"progress": progress}
    return arrays, header


def _upgrade_name(name: str) -> str:
    return OPTAX_PATH.sub(lambda match: f"optimizer/{OPTIMIZER_STATE_NAMES[match[1]]}", name)


def _upgrade_progress(stored: dict[str, Any], step: int) -> dict[str, Any]:
    progress = dict(stored)
    history = progress["history"]
    progress["diverged_steps"] = progress.pop("wild_steps")
    step_of_epoch = {record["epoch"]: record["step"] for record in history}
    progress["best_step"] = step_of_epoch.get(progress["best_epoch"])
    progress["window"] = {"start": step}
    # The last record is of the current epoch, unless there have been updates since.
    last_recorded_step = history[-1]["step"] if history else 0
    earlier_epochs = history[:-1] if progress["step"] == last_recorded_step else history
    progress["earlier_seconds"] = sum(record["seconds"] for record in earlier_epochs)
    return progress
