"""Read logs and sheets as people save them."""
