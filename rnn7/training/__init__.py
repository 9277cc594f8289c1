"""The step, the loop and the journal of a run, for any task."""
