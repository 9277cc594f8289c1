"""What a run keeps on disk: archives of arrays, run folders, and their ranking."""

import released  # noqa: F401
