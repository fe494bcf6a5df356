"""Text from a file or an event could hold a terminal's control codes."""


def printable(line: str) -> str:
    return "".join(each if each.isprintable() else "?" for each in line)
