"""Plays episodes: two loops that are handed their parts, and the table that picks among them."""
