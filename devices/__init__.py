"""Chooses, opens and describes devices. Only `opened`, `cluster` and `placement` import JAX."""

import released  # noqa: F401
