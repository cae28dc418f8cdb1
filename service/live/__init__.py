"""The served boards, their events and their questions, apart from the protocol that asks."""
