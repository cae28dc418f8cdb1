"""Show what a book of bets on any boards stands to lose."""
