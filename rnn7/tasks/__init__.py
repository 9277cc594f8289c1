"""Where data meets a network. Nothing here imports JAX until a network is built."""
