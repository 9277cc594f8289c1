"""Chooses, opens and describes devices, and builds and tries their kernels."""
