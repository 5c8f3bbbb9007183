"""Suites: their models, their files, and their compilation into plans."""
