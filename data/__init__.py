"""From users' files to batches of ids. NumPy, and no JAX."""

import released  # noqa: F401
