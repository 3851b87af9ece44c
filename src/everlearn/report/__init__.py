"""Self-contained HTML pages on a model or a benchmark."""
