"""The gRPC servers."""

import ekgmorph  # noqa: F401 (turns ONNX Runtime's telemetry off before anything imports it)
