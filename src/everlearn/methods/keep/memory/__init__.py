"""What `keep` remembers of its lessons, and the operations on that. None of them fits."""
