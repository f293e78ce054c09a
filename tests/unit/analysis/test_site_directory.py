"""Replacing an edition of the public site, beside other people's files."""

import json
import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from analysis.public_site import site_directory
from analysis.public_site.pages import get_line_file_name
from analysis.public_site.site_directory import MANIFEST_NAME, SiteUpdate, update_site
from core.errors import UsageError

FIRST = {"index.html": b"1", "en/a.html": b"a", "en/b.html": b"b", "site.css": b"css"}
SECOND = {"index.html": b"2", "en/a.html": b"A", "en/c.html": b"c", "site.css": b"css"}


def read_site(directory):
    paths = (path for path in directory.rglob("*") if path.is_file() and path.name != MANIFEST_NAME)
    return {str(path.relative_to(directory)): path.read_bytes() for path in paths}


def test_stale_pages_are_removed_and_other_files_stay(tmp_path):
    update_site(tmp_path, FIRST | {"en/edited.html": b"e"})
    other_files = {"en/line-9.html": b"theirs", "en/edited.html": b"edited"}
    for name, content in other_files.items():
        (tmp_path / name).write_bytes(content)
    assert update_site(tmp_path, SECOND) == SiteUpdate(written_count=3, removed_count=1)
    assert read_site(tmp_path) == SECOND | other_files
    assert update_site(tmp_path, SECOND) == SiteUpdate(0, 0)


@pytest.mark.parametrize("name", ["en/c.html", "index.html"])
def test_foreign_or_edited_file_is_not_overwritten(tmp_path, name):
    update_site(tmp_path, FIRST)
    (tmp_path / name).write_bytes(b"theirs")
    with pytest.raises(UsageError, match=name):
        update_site(tmp_path, SECOND)
    assert read_site(tmp_path) == FIRST | {name: b"theirs"}


def test_links_and_manifest_entries_do_not_lead_outside(tmp_path):
    site, outside = tmp_path / "site", tmp_path / "outside"
    update_site(outside, {"a.html": b"a"})
    update_site(site, {"index.html": b"1"})
    digests = json.loads((outside / MANIFEST_NAME).read_text())["a.html"]
    (site / MANIFEST_NAME).write_text(json.dumps({"../outside/a.html": digests, str(outside / "a.html"): digests}))
    update_site(site, {"index.html": b"1"})
    (site / "en").symlink_to(outside)
    with pytest.raises(UsageError, match="not written by maskmap"):
        update_site(site, FIRST)
    assert read_site(outside) == {"a.html": b"a"}


@pytest.mark.parametrize("function_name", ["fsync", "replace"])
@pytest.mark.parametrize("failing_call", range(4))
def test_failed_update_leaves_the_last_edition(tmp_path, monkeypatch, function_name, failing_call):
    update_site(tmp_path, FIRST)
    function, call_numbers = getattr(os, function_name), iter(range(100))

    def fail_once(*arguments):
        if next(call_numbers) == failing_call:
            raise OSError("No space left on device")
        return function(*arguments)

    monkeypatch.setattr(os, function_name, fail_once)
    with pytest.raises(OSError, match="No space"):
        update_site(tmp_path, SECOND)
    assert read_site(tmp_path) == FIRST
    update_site(tmp_path, SECOND)
    assert read_site(tmp_path) == SECOND


def test_update_that_was_killed_is_repaired(tmp_path, monkeypatch):
    def install_first_file(directory: Path, staging: Path, names):
        (staging / "new-0").replace(directory / names[0])
        raise SystemExit

    update_site(tmp_path, FIRST)
    with monkeypatch.context() as patch, pytest.raises(SystemExit):  # noqa: PT012
        patch.setattr(site_directory, "_install_files", install_first_file)
        update_site(tmp_path, SECOND)
    update_site(tmp_path, {"index.html": b"3"})
    assert read_site(tmp_path) == {"index.html": b"3"}


@given(st.sets(st.text("aA1 /.%é", max_size=3) | st.text(), max_size=30))
def test_file_names_are_portable_and_distinct(names):
    file_names = {get_line_file_name(name) for name in names}
    assert len(file_names) == len(names)
    assert all(set(name.removesuffix(".html")) <= set("abcdefghijklmnopqrstuvwxyz0123456789-") for name in file_names)
