"""Model bundles, and the shipped ones in the folders beside this file."""
