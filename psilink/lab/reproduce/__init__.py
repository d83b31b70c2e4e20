"""Both papers' experiments, judged on the papers' own terms."""
