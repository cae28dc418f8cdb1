"""Boards as they change, whatever the protocol that asks."""
