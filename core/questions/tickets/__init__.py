"""Price tickets on any boards, from their samples."""
