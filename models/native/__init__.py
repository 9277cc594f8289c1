"""The CPU's kernels in C++. `devices.kernels` builds them, and `models.check` checks them."""
