"""The benchmark: its sections, its peers and its report."""
