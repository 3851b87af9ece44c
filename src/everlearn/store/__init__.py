"""The model folder. Only `tensors` imports torch."""
