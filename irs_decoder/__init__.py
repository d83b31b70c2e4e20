"""The IRS node: ONNX decoders, budgets, the surface and its services. It never imports torch."""
