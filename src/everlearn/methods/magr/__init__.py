"""MAGR: manifold-aligned graph regularisation (Zhou et al., ECCV 2024)."""
