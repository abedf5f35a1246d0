"""From a config to a run directory: parse, plan, execute, resume. `api` holds the entry points."""
