"""Training as a pure function, and running it in blocks over devices."""
