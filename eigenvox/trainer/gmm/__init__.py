"""Training of GMMs, factor-analysis subspaces and feature transforms."""
