"""From users' files to batches of arrays, in NumPy. Nothing here imports JAX."""
