"""Maps as a few beams: fitting them, and laying them out in frames and in lists."""
