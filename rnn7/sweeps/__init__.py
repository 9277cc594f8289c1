"""Plans the runs of a grid, and runs them side by side."""
