"""The parts of a learner that are not networks."""
