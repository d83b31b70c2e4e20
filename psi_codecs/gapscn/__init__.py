"""The GAPSCN paper's networks and those that it compares with. All send a map's bits at one fixed length."""
