"""Telling a file's kind, plain text, and what keeps a bad file from doing harm."""

import asyncio
from io import BytesIO
from zipfile import ZIP_DEFLATED, ZipFile

import psutil
import pytest
from PIL import Image

from bcrew_adapters.sources import reading
from bcrew_adapters.sources.formats import MAX_TEXT_BYTES, MAX_UNPACKED_BYTES
from bcrew_adapters.sources.kinds import MAX_FILE_BYTES
from bcrew_adapters.sources.reading import read
from bcrew_engine.errors import BadInput
from standins.documents import pdf, picture, saved, word_file, words

CLEAN = "# 임대\n\nThe café's rent is 900."
LEASE = pdf(words("The deposit is 2760 pounds."))
OLD_OFFICE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(504)


def archive(name, megabytes=0):
    data = BytesIO()
    with ZipFile(data, "w", ZIP_DEFLATED, compresslevel=1) as file, file.open(name, "w") as member:
        for _ in range(megabytes):
            member.write(bytes(2**20))
    return data.getvalue()


@pytest.fixture
def children(monkeypatch):
    """Each child that was started, with its environment and how many were then running."""
    started, start = [], asyncio.create_subprocess_exec

    async def noting(*arguments, **options):
        child = await start(*arguments, **options)
        started.append(child)
        child.environment = psutil.Process(child.pid).environ()
        child.running = sum(it.returncode is None for it in started)
        return child

    monkeypatch.setattr(asyncio, "create_subprocess_exec", noting)
    return started


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        ("\r\n" + CLEAN.replace("\n", "\r\n") + "\r\n\x1a").encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.replace("900", "\x1b[1;32m900\x1b[0m").encode(),
    ],
)
async def test_text_as_people_save_it_reads_like_a_clean_file(data, children):
    assert (await read("a.md", data)).document.text == CLEAN
    assert children == []


BAD_FILES = {
    "latin.md": (lambda: "café".encode("cp1252"), "input.not_utf8"),
    "unmarked.md": (lambda: "café rent".encode("utf-16-le"), "input.not_utf8"),
    "latin.html": (lambda: "<p>café".encode("cp1252"), "input.not_utf8"),
    "program": (lambda: b"\x7fELF\x02\x01\x01\x00\x00\x00", "input.not_text"),
    "photos.zip": (lambda: archive("a.png"), "input.not_text"),
    "blank.md": (lambda: b" \n", "input.empty_file"),
    "nothing.pdf": (lambda: b"", "input.empty_file"),
    "blank.pdf": (lambda: pdf(""), "files.no_text"),
    "big.md": (lambda: b"a" * (MAX_TEXT_BYTES + 1), "input.big_file.*'limit': 1}"),
    "big.pdf": (lambda: LEASE + bytes(MAX_FILE_BYTES), "input.big_file.*'limit': 20}"),
    "half.pdf": (lambda: LEASE[:200], "files.damaged"),
    "login.pdf": (lambda: b"<html>Sign in</html>", "files.damaged"),
    "half.docx": (lambda: word_file("Rent")[:9000], "files.damaged"),
    "half.png": (lambda: picture((400, 300))[:99], "files.damaged"),
    "locked.pdf": (lambda: pdf(words("Rent"), locked=True), "files.locked"),
    "locked.xlsx": (lambda: OLD_OFFICE + "EncryptedPackage".encode("utf-16-le"), "files.locked"),
    "brief.doc": (lambda: OLD_OFFICE, "files.old"),
    "photo.heic": (lambda: b"\0\0\0\x18ftypheic", "files.heic"),
    "bomb.docx": (lambda: archive("word/a.xml", MAX_UNPACKED_BYTES // 2**20 + 1), "files.unpacks"),
    "bomb.png": (lambda: saved(Image.new("1", (9000, 9000)), "PNG"), "files.pixels"),
}


@pytest.mark.parametrize("name", BAD_FILES)
async def test_a_file_that_cannot_be_read_is_named_with_the_cause(name):
    make, code = BAD_FILES[name]
    with pytest.raises(BadInput, match=code) as caught:
        await read(name, make())
    assert caught.value.facts["file"] == name


async def test_a_file_is_known_by_its_bytes_whatever_its_name_and_size():
    content = await read("download", LEASE + b"\n" * 2 * MAX_TEXT_BYTES)
    assert content.document.text == "The deposit is 2760 pounds."


async def test_a_page_of_plain_text_is_read_in_its_charset_and_cut_at_the_limit():
    data = "임대료 ".encode("euc-kr") * 200_000
    content = await read("example.com/a.pdf", data, "text/plain; charset=EUC-KR")
    assert (content.is_cut, content.document.text[:7]) == (True, "임대료 임대료")
    assert MAX_TEXT_BYTES - 4 < len(content.document.text.encode()) <= MAX_TEXT_BYTES


async def test_only_the_start_of_a_long_files_text_is_kept():
    content = await read("long.pdf", pdf(*[words(("rent " * 20 + "\n") * 50)] * 230))
    assert content.is_cut
    assert MAX_TEXT_BYTES * 0.98 < len(content.document.text) <= MAX_TEXT_BYTES
    assert 200 < len(content.document.sections) < 230


@pytest.mark.parametrize(
    ("limit", "value", "code"),
    [("TIME_LIMIT_S", 0.01, "files.slow"), ("MEMORY_LIMIT_BYTES", 2**20, "files.memory")],
)
async def test_a_reader_that_passes_a_limit_is_killed(monkeypatch, children, limit, value, code):
    monkeypatch.setattr(reading, limit, value)
    with pytest.raises(BadInput, match=code):
        await read("lease.pdf", LEASE)
    assert children[0].returncode == -9


async def test_a_cancelled_reading_leaves_no_process(children):
    task = asyncio.create_task(read("lease.pdf", LEASE))
    while not children:  # noqa: ASYNC110
        await asyncio.sleep(0)
    task.cancel()
    await asyncio.wait([task])
    assert children[0].returncode == -9


async def test_few_readers_run_at_once_and_none_has_our_keys(monkeypatch, children):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret")
    monkeypatch.setenv("HTTPS_PROXY", "http://me:secret@127.0.0.1:9")
    await asyncio.gather(*(read("a.png", picture()) for _ in range(4)))
    assert max(it.running for it in children) == reading.READERS_AT_ONCE < len(children)
    assert not any("secret" in str(it.environment) for it in children)
