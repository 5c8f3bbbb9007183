"""Finds the rows of an incremental source that a target has not loaded. docs/incremental.md says what users get."""
