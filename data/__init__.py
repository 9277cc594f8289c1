"""From users' files to batches of ids. NumPy, and no JAX."""
