"""The CPU's kernels in C++. `devices.kernels` builds them, and `check` holds them to JAX."""
