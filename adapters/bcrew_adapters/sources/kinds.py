"""Tells what kind of file something is: by its first bytes, its media type, and then its name."""

import re
from pathlib import PurePosixPath

from bcrew_adapters.sources.formats import MAX_TEXT_BYTES
from bcrew_engine.errors import BadInput

MAX_FILE_BYTES = 20 * 2**20

_KINDS = {
    "pdf": (rb"%PDF-", ".pdf"),
    "office": (rb"PK\x03\x04", ".docx .docm .dotx .xlsx .xlsm .xltx .pptx .pptm"),
    "image": (
        rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|II\*\0|MM\0\*|BM....\0\0\0\0|....ftypavif",
        ".png .jpg .jpeg .gif .webp .tif .tiff .bmp .avif",
    ),
    "html": (None, ".html .htm .xhtml"),
}
"""For each module of `formats`: how its files begin, and how their names end."""
_TEXT_SUFFIXES = (".txt", ".md", ".csv", ".tsv", ".json", ".log", ".xml", ".yaml", ".yml")
_HTML_TYPES = ("text/html", "application/xhtml+xml")
_OLD_OFFICE = b"\xd0\xcf\x11\xe0"
_ENCRYPTED_OFFICE = "EncryptedPackage".encode("utf-16-le")
_HEIC = re.compile(rb"....ftyp(?:hei[cxms]|hev[cx]|m[is]f1)", re.DOTALL)
_HTML = re.compile(rb"(?:\xef\xbb\xbf)?\s*<(?:!doctype html|html|table)", re.IGNORECASE)


def most_bytes(name: str) -> int:
    """The limit as far as the name tells, so that a file can be refused before it is fetched."""
    return MAX_TEXT_BYTES if name.lower().endswith(_TEXT_SUFFIXES) else MAX_FILE_BYTES


def kind_of(name: str, data: bytes, media_type: str = "") -> str:
    """A module of `formats`, or else "text". Raises `BadInput` for a kind that has no reader."""
    for kind, (start, _) in _KINDS.items():
        if start and re.match(start, data, re.DOTALL):
            return kind
    if data.startswith(_OLD_OFFICE):
        # A new Office file with a password is wrapped in the old container.
        raise BadInput("files.locked" if _ENCRYPTED_OFFICE in data else "files.old", file=name)
    if _HEIC.match(data):
        raise BadInput("files.heic", file=name)
    if not data or (media_type.startswith("text/") and media_type not in _HTML_TYPES):
        return "text"
    suffix = PurePosixPath(name).suffix.lower()
    # Many a web application's "Export to Excel" writes HTML.
    if media_type in _HTML_TYPES or (suffix in (".doc", ".xls") and _HTML.match(data)):
        return "html"
    return next((kind for kind, (_, ends) in _KINDS.items() if suffix in ends.split()), "text")
