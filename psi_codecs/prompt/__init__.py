"""The prompt paper's codec. One model fits one surface shape."""
