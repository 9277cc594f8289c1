"""Plans the runs of a grid search, trains them in parallel, and compares runs."""
