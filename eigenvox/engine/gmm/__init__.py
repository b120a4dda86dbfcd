"""Gaussian mixture models, Baum-Welch statistics, and subspace models of the means."""
