"""Finds the rows of an incremental source that a target has not loaded. docs/daily-loads.md says what users get."""
