"""Finding the repetitions in a whole set, with no training."""
