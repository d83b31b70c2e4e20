"""Everything that `psilink evaluate` can put on the link: codecs, baselines and ablations."""
