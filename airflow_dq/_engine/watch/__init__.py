"""Profiles the watched columns of a batch."""
