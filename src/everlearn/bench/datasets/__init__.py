"""Readers of public data sets as they are downloaded. Each has `read(root, parts)`."""
