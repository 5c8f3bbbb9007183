"""Finds the changes in the watched columns. docs/watch.md gives the reasons for the thresholds."""
