"""From specs to trained runs in a run directory."""
