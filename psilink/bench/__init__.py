"""`psilink bench`: psilink beside its baselines, in one run."""
