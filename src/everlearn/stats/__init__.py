"""Moments, Gaussians and novelty, for any method."""
