import io
import os
import random
import zipfile

import pytest

from retrieval.ingest.sources.kinds import Kind, kind_of
from retrieval.ingest.sources.members import Limits, SourceError, UnreadableMember, walk
from tests.ingest.archives import folder_of, tarred, zipped

LIMITS = Limits(members=10, expansion=20, file_bytes=1 << 20)
FILES = {"a.png": b"first", "deep/er/Schädel.png": b"second"}


def contents(source, limits=LIMITS):
    found = {}
    for member in walk(source, limits):
        try:
            found[member.path] = member.read()
        except UnreadableMember as error:
            found[member.path] = str(error)
    return found


@pytest.mark.parametrize("mode", ["w", "w:gz", "w:bz2", "w:xz"])
def test_a_tar_is_told_by_content(tmp_path, mode):
    assert contents(tarred(tmp_path / "upload", FILES, mode)) == FILES


def test_a_zip_from_windows_has_the_same_paths(tmp_path):
    files = {name.replace("/", "\\"): data for name, data in FILES.items()}
    assert contents(zipped(tmp_path / "upload", files)) == FILES


def test_links_out_of_a_folder_and_pipes_are_not_read(tmp_path):
    (folder := tmp_path / "folder").mkdir()
    (tmp_path / "outside").write_bytes(b"secret")
    (folder / "a").write_bytes(b"a")
    (folder / "inside").symlink_to(folder / "a")
    (folder / "loop").symlink_to(folder)
    (folder / "out").symlink_to(tmp_path / "outside")
    os.mkfifo(folder / "pipe")
    refusal = "A link that leads out of the folder is not followed."
    assert contents(folder) == {"a": b"a", "inside": b"a", "out": refusal}


def test_damaged_encrypted_and_oversized_members_fail_alone(tmp_path):
    files = {"locked": b"1", "damaged": b"intact", "large": bytes(2 << 20), "good": b"4"}
    data = bytearray(zipped(tmp_path / "a.zip", files).read_bytes().replace(b"intact", b"broken"))
    data[data.index(b"PK\x01\x02") + 8] |= 1
    (tmp_path / "a.zip").write_bytes(data)
    found = contents(tmp_path / "a.zip")
    assert "encrypted" in found["locked"]
    assert "damaged" in found["damaged"]
    assert "IRMA_MAX_UPLOAD_BYTES" in found["large"]
    assert found["good"] == b"4"


@pytest.mark.parametrize("mode", ["w", "w:gz"])
def test_a_tar_that_is_cut_short_gives_what_came_before(tmp_path, mode):
    path = tarred(tmp_path / "a", {"a": b"first", "b": random.Random(0).randbytes(200_000)}, mode)
    path.write_bytes(path.read_bytes()[:100_000])
    found = contents(path)
    assert found["a"] == b"first"
    assert "cut short" in found["b"]


def test_too_many_members_are_refused(tmp_path):
    with pytest.raises(SourceError, match="IRMA_MAX_ARCHIVE_MEMBERS"):
        next(walk(zipped(tmp_path / "a.zip", dict.fromkeys("abcdefghijk", b"")), LIMITS))


def test_too_much_expansion_is_refused_before_anything_is_unpacked(tmp_path):
    path = zipped(tmp_path / "a.zip", {"a": b"", "b": bytes(65 << 20)}, zipfile.ZIP_DEFLATED)
    with pytest.raises(SourceError, match="IRMA_MAX_EXPANSION"):
        next(walk(path, LIMITS))


def test_another_kind_of_file_is_refused(tmp_path):
    (tmp_path / "a.zip").write_bytes(b"PK\x03\x04 cut short")
    with pytest.raises(SourceError, match="not a folder, a ZIP or a tar"):
        contents(tmp_path / "a.zip")


@pytest.mark.parametrize(
    "path",
    [
        "__MACOSX/a/1.png",
        "a/._1.png",
        ".DS_Store",
        "a/Thumbs.db",
        "DICOMDIR",
        "w/README",
        "readme.txt",
    ],
)
def test_junk_is_known(path):
    assert kind_of(path) is Kind.JUNK


def test_a_damaged_tar_header_is_not_taken_for_the_end(tmp_path):
    path = tarred(tmp_path / "a", {"a": b"first", "second": b"2"})
    path.write_bytes(path.read_bytes().replace(b"second", b"broken"))
    found = contents(path)
    assert found["a"] == b"first"
    assert "damaged" in found["(the files after a)"]


def packed(files):
    return zipped(io.BytesIO(), files, zipfile.ZIP_DEFLATED).getvalue()


@pytest.mark.parametrize("pack", [folder_of, zipped, lambda *given: tarred(*given, "w:gz")])
def test_archives_inside_archives_are_read_and_a_bad_one_fails_alone(tmp_path, pack):
    inner = tarred(tmp_path / "inner", {"c.ZIP": packed(FILES), "d": b"4"}, "w:xz").read_bytes()
    found = contents(pack(tmp_path / "source", {"a/b.txz": inner, "bad.7z": b"7z", "z": b"5"}))
    assert "not a ZIP or a tar" in found.pop("bad.7z")
    deepest = {f"a/b.txz/c.ZIP/{path}": data for path, data in FILES.items()}
    assert found == deepest | {"a/b.txz/d": b"4", "z": b"5"}


@pytest.mark.parametrize(
    ("count", "size", "limit"), [(6, 1, "MEMBERS"), (1, 33 << 20, "EXPANSION")]
)
def test_inner_archives_share_the_limits_of_the_outer_one(tmp_path, count, size, limit):
    inner = packed(dict.fromkeys("abcdef"[:count], bytes(size)))
    with pytest.raises(SourceError, match=limit):
        contents(zipped(tmp_path / "a", {"1.zip": inner, "2.zip": inner}))


def test_nesting_has_an_end(tmp_path):
    data = b""
    for _ in range(40):
        data = packed({"a.zip": data})
    [reason] = contents(folder_of(tmp_path, {"a.zip": data})).values()
    assert "inside 32 archives" in reason


def test_the_data_folder_is_never_read(tmp_path, settings):
    source = folder_of(tmp_path / "all", {"a.png": b"first", "data/irma.sqlite3": b"rows"})
    (source / "link.png").symlink_to(source / "data" / "irma.sqlite3")
    settings.IRMA_DATA_DIR = source / "data"
    assert contents(source) == {
        "a.png": b"first",
        "link.png": "A link that leads out of the folder is not followed.",
    }
    with pytest.raises(SourceError, match="own data folder"):
        contents(source / "data")


def test_links_are_followed_within_a_source_that_lies_in_the_data_folder(tmp_path, settings):
    settings.IRMA_DATA_DIR = tmp_path
    source = folder_of(tmp_path / "scans", {"a.png": b"first"})
    (source / "link.png").symlink_to(source / "a.png")
    assert contents(source) == {"a.png": b"first", "link.png": b"first"}
