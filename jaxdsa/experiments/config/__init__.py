"""From a config file and arguments to the specs of an experiment."""
