"""`psilink evaluate`: schemes side by side, on one link, at fixed lengths."""
