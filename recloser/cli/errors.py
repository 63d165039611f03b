"""The error that a command reports without a traceback."""


class CommandError(Exception):
    """Something that the user can mend. It is printed as one line, and the exit status is 1."""

    def __str__(self) -> str:
        # File names, columns and servers' words may hold line breaks or terminal escapes.
        line = " ".join(super().__str__().splitlines())
        return "".join(char if char.isprintable() else repr(char)[1:-1] for char in line)
