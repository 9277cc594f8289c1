"""The training step, the loop and the logging of a run, for any task."""
