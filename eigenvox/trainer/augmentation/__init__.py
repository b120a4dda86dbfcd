"""Data augmentation: channel simulation and audio distortions."""
