"""The codecs, each with its encoder and decoder side by side, and the layers that they share."""
