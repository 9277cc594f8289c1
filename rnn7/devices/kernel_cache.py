"""The folder that keeps the kernels' builds, and what was found out about them."""

import hashlib
import json
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import platformdirs

from rnn7.system import locks


def folder() -> Path:
    return platformdirs.user_cache_path("rnn7") / "kernels"


def key(*facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:20]


def remembered(
    name: str, find: Callable[[], tuple[dict[str, Any], bool]], timeout: float
) -> dict[str, Any]:
    """What `find` gave before, or gives now. It also says whether that is worth keeping."""
    path = folder() / f"{name}.json"
    with ExitStack() as stack:
        with suppress(OSError):  # in a sweep the first run finds it, and the others wait
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            stack.enter_context(locks.holding(path.with_suffix(".lock"), timeout))
        with suppress(OSError, ValueError, TypeError):
            return dict(json.loads(path.read_bytes()))
        found, lasting = find()
        if lasting:
            with suppress(OSError):
                path.write_text(json.dumps(found))
    return found
