"""Inference runtime: ONNX graphs and sessions, and pretrained weights."""
