"""A model in memory: teaching it, editing it and exporting it."""
