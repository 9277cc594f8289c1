"""The process and its surroundings: the console, errors, locks and signals."""

import released  # noqa: F401
