"""Chooses, opens and describes devices, and builds and times their kernels."""
