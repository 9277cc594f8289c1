"""Where data meets a network: a file for each task. None imports JAX until it must."""
