"""Users' map files."""
