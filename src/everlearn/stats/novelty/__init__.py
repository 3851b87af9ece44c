"""Telling an input that is unlike those taught."""
