"""Word, Excel and PowerPoint files are all ZIP archives, told apart by their folders."""

from collections.abc import Iterator
from importlib import import_module
from io import BytesIO
from zipfile import ZipFile

from bcrew_adapters.sources.formats import MAX_UNPACKED_BYTES, Part, Unreadable

_READERS = {"word": "word", "xl": "excel", "ppt": "powerpoint"}


def read(data: bytes, charset: str) -> Iterator[Part]:
    members = ZipFile(BytesIO(data)).infolist()
    folders = {it.filename.split("/")[0] for it in members if it.filename.endswith(".xml")}
    reader = next((name for folder, name in _READERS.items() if folder in folders), None)
    if not reader:
        raise Unreadable("unknown")
    # `zipfile` never gives more of a member than the size that it declares.
    if sum(it.file_size for it in members) > MAX_UNPACKED_BYTES:
        raise Unreadable("unpacks")
    yield from import_module(f"{__package__}.{reader}").read(data)
