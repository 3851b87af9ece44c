"""ICON: incremental classifier with adaptation shift control (Park et al., ECCV 2024)."""
