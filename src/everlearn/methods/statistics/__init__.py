"""Sufficient statistics, and what is estimated from them: calibration and novelty."""
