"""Agent networks, mixers and critics, as Flax modules."""
