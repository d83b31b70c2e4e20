"""Users' maps: from files and arrays to states, and back."""
