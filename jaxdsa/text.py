"""Text from users and their files, made safe to print."""


def printable(text: str) -> str:
    """Control and direction characters spelt out, so that none acts on a terminal or breaks a line."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
