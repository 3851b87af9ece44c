"""What looks like a slip in a lesson's features or targets."""
