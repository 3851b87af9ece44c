"""Both jobs end to end, on data that needs no download."""
