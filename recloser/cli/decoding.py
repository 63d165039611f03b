"""Turns a file, in whatever encoding and line ends it was saved, into lines of text."""

import codecs
import re
import sys
from pathlib import Path

from recloser.cli.errors import CommandError

_MARKS = {  # UTF-32 first: its little-endian mark begins with UTF-16's
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_NOT_TEXT = {
    b"PK\x03\x04": "an Excel workbook or another zip file",
    b"\xd0\xcf\x11\xe0": "an Excel workbook or another Office file",
    b"%PDF-": "a PDF",
    b"\x1f\x8b": "compressed with gzip",
}
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x19]")
_DAMAGED = re.compile(r"[\x00\ud800-\udfff]")
# Western languages have no such runs of accented letters: this is some other encoding.
_NOT_WESTERN = re.compile(rb"[\xa1-\xff]{4}|\xff\xfe|\xfe\xff")

codecs.register_error("recloser-damaged", lambda error: ("\x00", getattr(error, "end", 0)))


def read_lines(path: Path, name: str) -> list[str]:
    """The physical lines, without their ends. Those that cannot be decoded are `is_damaged`."""
    try:
        data = sys.stdin.buffer.read() if str(path) == "-" else path.read_bytes()
    except OSError as error:
        raise CommandError(f"cannot read {name}: {error.strerror}") from error
    kind = next((kind for magic, kind in _NOT_TEXT.items() if data.startswith(magic)), None)
    if not kind:
        text = _decode(data)
        start = text[:4096]
        if len(_CONTROL.findall(start)) <= max(3, len(start) // 20):
            # Not splitlines(), which also breaks at U+2028. Files that were joined keep their
            # byte order marks, and DOS ends a file with Ctrl-Z.
            lines = re.split(r"\r\n|\r|\n", text.removesuffix("\x1a"))
            return [line.lstrip("\ufeff") for line in lines]
    raise CommandError(f"{name} is {kind or 'not a text file'}; save it as CSV, JSON Lines or text")


def is_damaged(text: str) -> bool:
    return _DAMAGED.search(text) is not None


def _decode(data: bytes) -> str:
    if encoding := _wide_encoding(data):
        return data.decode(encoding, "recloser-damaged")
    text = data.decode("utf-8", "surrogateescape")
    if data.startswith(codecs.BOM_UTF8) or not is_damaged(text):
        return text
    accented = [line for line in re.split(r"[\r\n]", text) if not line.isascii()]
    # Windows-1252 forms valid UTF-8 only by rare accident.
    if 10 * sum(not is_damaged(line) for line in accented) >= len(accented):
        return text
    return _NOT_WESTERN.sub(b"\x81", data).decode("cp1252", "surrogateescape")  # 0x81 is unused


def _wide_encoding(data: bytes) -> str | None:
    for mark, encoding in _MARKS.items():
        if data.startswith(mark):
            return encoding
    start = data[:4096]
    even, odd = start[0::2].count(0), start[1::2].count(0)
    if max(even, odd) > len(start) / 4 and min(even, odd) < len(start) / 40:
        return "utf-16-be" if even > odd else "utf-16-le"
    return None
