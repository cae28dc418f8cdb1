"""What an engine is asked and what it answers, and the choice between the two."""
