"""The run directory: its format, atomic writes and checkpoints. See docs/run-directory.md.

Reading imports no JAX and executes nothing that the directory holds.
"""

from jaxdsa.store.files import csv_bytes, write_atomic
from jaxdsa.store.results import Results, load

__all__ = ["Results", "csv_bytes", "load", "write_atomic"]
