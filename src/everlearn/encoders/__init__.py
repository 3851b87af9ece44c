"""Networks that turn an input into features."""
