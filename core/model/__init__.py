"""Compile a user's Python function, which simulates one path, to a typed core."""
