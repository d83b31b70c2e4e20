"""The packed codec, for maps with no structure: digits packed into symbols, and a posterior-mean receiver.

Nothing is learned. psi_codecs/packed/layout.py lays frames out, from a table that `search` makes by simulation.
"""
