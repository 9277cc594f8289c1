"""Turns a command line into frozen, typed settings. No JAX here, so that `--help` is quick."""
