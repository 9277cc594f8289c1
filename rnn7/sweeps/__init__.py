"""Plans the runs of a grid or a search, trains them in parallel, and compares runs."""
