import sys

# Collecting, during the imports and at the exit, would take half of a short program's time.
_NO_COLLECTING = "import atexit, gc; gc.disable(); atexit.register(gc.freeze)\n"


def python(code):
    """The command that runs `code` in a new interpreter."""
    return [sys.executable, "-uc", _NO_COLLECTING + code]
