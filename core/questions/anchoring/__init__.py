"""Find the scales under which a board's single legs agree with a market."""
