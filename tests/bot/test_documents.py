from pathlib import Path

import pytest

from bcrew.documents import MAX_FILE_BYTES, document, read_documents
from bcrew_engine.errors import BadInput

CLEAN = "# 임대\n\nThe café's rent is 900."


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        ("\r\n" + CLEAN.replace("\n", "\r\n") + "\r\n\x1a").encode(),
        CLEAN.replace("\n", "\r").encode(),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(data):
    assert document("a.md", data).text == CLEAN


@pytest.mark.parametrize(
    ("data", "error"),
    [
        ("café".encode("cp1252"), "not_utf8"),
        ("rent is due".encode("utf-16-le"), "not_utf8"),
        ("café rent".encode("utf-16-le"), "not_utf8"),
        (b"%PDF-1.7 ...", "not_text"),
        (b"\x7fELF\x02\x01\x01\x00\x00\x00", "not_text"),
        (b" \n", "empty_file"),
        pytest.param(b"a" * (MAX_FILE_BYTES + 1), "big_file", id="big"),
    ],
)
def test_a_file_that_cannot_be_read_is_named(data, error):
    with pytest.raises(BadInput, match=f"{error}.*a.md"):
        document("a.md", data)


@pytest.mark.parametrize("path", ["missing.md", "."])
def test_a_path_that_is_not_a_file_is_refused(path):
    with pytest.raises(BadInput, match="unreadable"):
        read_documents([Path(path)])


def test_files_with_one_name_are_told_apart_and_one_given_twice_is_read_once(tmp_path):
    paths = [Path("a/notes.md"), Path("b/notes.md"), Path("c/plan.md"), tmp_path / "c/plan.md"]
    for path in paths:
        path.parent.mkdir(exist_ok=True)
        path.write_text("Text.")
    assert [it.name for it in read_documents(paths)] == ["a/notes.md", "b/notes.md", "plan.md"]
