"""Training, evaluation, and the reproduction of the papers."""
