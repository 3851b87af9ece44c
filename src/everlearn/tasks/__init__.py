"""What differs between scoring and labelling: targets, head, base loss and metrics."""
