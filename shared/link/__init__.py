"""The control link: frames, their outcomes, the channel and the receiver."""
