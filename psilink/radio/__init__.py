"""Maps to I/Q symbols and samples, and back."""
