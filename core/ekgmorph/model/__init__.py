"""The bundle format, ONNX Runtime sessions and the shipped model."""
