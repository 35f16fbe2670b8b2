"""A user's text, made safe to show."""


def printable(value: object) -> str:
    """One line, with control characters written out as Python would."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))
