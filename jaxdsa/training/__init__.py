"""Training and evaluation as pure functions."""
