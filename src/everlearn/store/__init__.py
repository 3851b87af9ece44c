"""The model folder. Nothing here imports torch."""
