"""Trained policies: loading, choosing, scoring again and exporting."""
