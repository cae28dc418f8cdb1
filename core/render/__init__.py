"""Write an engine's integers as the JSON and CSV that users read."""
