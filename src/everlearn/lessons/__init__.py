"""The one path from samples to encoded batches, and a lesson as methods see it."""
