"""The process and its surroundings: the console, errors, locks and signals."""
