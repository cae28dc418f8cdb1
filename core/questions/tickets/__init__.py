"""Price tickets on any boards, from their samples, for `Scanner` and the route alike."""
