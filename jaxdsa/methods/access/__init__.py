"""Access protocols and multi-player bandits: methods without networks."""
