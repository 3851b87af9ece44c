"""Comparing methods over seeds, on identical lessons."""
