"""Services that every package uses: the console, errors, callbacks, locks, signals and plots."""
