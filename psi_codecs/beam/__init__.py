"""The beam codec: the prompt paper's parts, with beams as tokens. One set of weights fits any surface."""
