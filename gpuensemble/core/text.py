"""Showing users' names and labels."""


def printable(text: object) -> str:
    """The text, with line breaks and control characters spelled out."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in str(text))


def shortened(text: object, width: int) -> str:
    shown = printable(text)
    return shown if len(shown) <= width else shown[: width - 3] + "..."


def listed(names: list[str], most: int = 12) -> str:
    shown = ", ".join(repr(shortened(name, 60)) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"
