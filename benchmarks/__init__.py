"""Measures rnn7 against PyTorch: `python -m benchmarks --help`."""
