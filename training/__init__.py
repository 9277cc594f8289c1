"""Trains any problem that offers batches and a loss. It never asks which task that is."""

import released  # noqa: F401
