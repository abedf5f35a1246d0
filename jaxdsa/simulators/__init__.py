"""Other people's simulators, in worker processes. Nothing here imports JAX, so a worker starts quickly."""
