"""What `psilink evaluate` puts on the link beside the nodes' codecs: baselines and ablations."""
