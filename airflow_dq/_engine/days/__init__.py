"""Measures many days of a table at once, each as a batch of its own."""
