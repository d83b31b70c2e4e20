"""The link over a real radio. docs/burst-format.md specifies all that is on the air."""
