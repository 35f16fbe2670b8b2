"""The compiled dynamics that operators give their own environments."""
