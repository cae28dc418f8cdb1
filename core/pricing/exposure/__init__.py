"""The arithmetic of a book of bets: join its boards' paths, pay its tickets, and read its tail."""
