"""Training compiled for blocks of runs, on the devices of one host or several."""
