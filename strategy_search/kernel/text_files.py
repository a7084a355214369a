"""The encoding of a text file that a person saved."""

from contextlib import suppress

from charset_normalizer import from_bytes

# Offered every code page, the detector mistakes one for another in a short file.
_OTHERS = ["utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]


def encoding_of(data: bytes) -> str:
    """Valid UTF-8 is never left to detection, which takes a short file with one odd sign for another code page."""
    with suppress(UnicodeDecodeError):
        if "\0" not in data.decode():
            return "utf-8-sig"
    guess = from_bytes(data, cp_isolation=_OTHERS).best()
    return guess.encoding if guess else "utf-8-sig"
