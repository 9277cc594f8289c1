"""Where data meets a network: a file for each task, and the one Model that serves them all."""

import released  # noqa: F401
