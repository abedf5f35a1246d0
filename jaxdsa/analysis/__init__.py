"""Statistics, tables, figures and the report. Reads results; never trains and never imports JAX."""

from jaxdsa.analysis.report import write_report
from jaxdsa.analysis.summary import summarise
from jaxdsa.analysis.terminal import terminal_table, where_to_look

__all__ = ["summarise", "terminal_table", "where_to_look", "write_report"]
