"""Maps that a few states describe: row-by-column products, and blocks."""
