"""Chooses, opens and describes devices, and builds and tries their kernels."""

import released  # noqa: F401
