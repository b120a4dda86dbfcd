"""CAM++ (Wang et al., 2023), the speaker embedding network of 3D-Speaker, on ONNX Runtime."""
