"""Where programs for ONNX Runtime import its exceptions from."""
