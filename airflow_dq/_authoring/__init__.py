"""Tools for writing suites: suggest, import, lint and test."""
