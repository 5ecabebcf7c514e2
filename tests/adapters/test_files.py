"""Atomic writes."""

import os
import stat

import pytest

from bcrew_adapters.files import write_atomically


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "notes"
    path.write_bytes(b"old")
    path.chmod(0o640)
    return path


@pytest.mark.parametrize(("private", "mode"), [(False, 0o640), (True, 0o600)])
def test_a_replaced_file_keeps_its_permissions_unless_it_is_private(file, private, mode):
    write_atomically(file, b"new", private=private)
    assert (file.read_bytes(), stat.S_IMODE(file.stat().st_mode)) == (b"new", mode)


def test_a_symbolic_link_is_replaced_and_its_target_is_untouched(file, tmp_path):
    link = tmp_path / "link"
    link.symlink_to(file)
    write_atomically(link, b"new")
    assert (link.is_symlink(), link.read_bytes(), file.read_bytes()) == (False, b"new", b"old")


def test_a_failed_write_leaves_the_old_file_and_no_temporary_one(file, monkeypatch):
    def disk_full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match="No space"):
        write_atomically(file, b"new")
    assert (file.read_bytes(), list(file.parent.iterdir())) == (b"old", [file])
