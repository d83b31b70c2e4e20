"""What both nodes agree on. Nothing here imports torch."""

import os

# ONNX Runtime sends telemetry unless this is set before its first import. Every psilink module
# that loads it imports this package first.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
