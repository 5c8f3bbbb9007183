"""Reads sources and writes targets: folders, tables and databases."""
