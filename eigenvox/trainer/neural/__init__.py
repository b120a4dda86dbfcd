"""Training of neural networks. PyTorch is needed here, and nowhere else."""
