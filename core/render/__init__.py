"""Write an engine's counts as the JSON and CSV that users read."""
