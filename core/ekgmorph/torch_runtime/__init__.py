"""Running a bundle's graphs in PyTorch, for machines whose ONNX Runtime has no CUDA."""
