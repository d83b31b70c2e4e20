"""From an array as a user holds it to a stack of states."""
