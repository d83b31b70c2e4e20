"""Packets, for control links that are reliable but slow. Nothing here needs a model."""
