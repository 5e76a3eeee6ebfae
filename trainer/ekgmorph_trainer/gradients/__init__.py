"""Reverse-mode differentiation of ONNX graphs, since ONNX Runtime cannot differentiate."""
