"""What a run keeps on disk: archives of arrays, run folders, and their ranking."""
