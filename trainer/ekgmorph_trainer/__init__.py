"""PyTorch training: predictors, the DR-VAE and their export to a bundle."""

import ekgmorph  # noqa: F401 (turns ONNX Runtime's telemetry off before anything imports it)
