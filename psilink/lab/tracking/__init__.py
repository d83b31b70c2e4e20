"""The lab for moving users: training the track codec, and comparing it with its rivals."""
