"""Boards, servers and fakes that several tests share."""
