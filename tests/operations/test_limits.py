"""Each limit refuses by name, in a server whose processes have 2 GB of address space each."""

import struct
import zlib
from zipfile import ZIP_DEFLATED, ZipFile

import pytest
from django.core.files.base import ContentFile

from tests.ingest.archives import folder_of, png, zipped
from tests.operations.sites import Site

pytestmark = pytest.mark.faults


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    # Lower than by default only where passing the limit would itself take long.
    limits = {"IRMA_MAX_ARCHIVE_MEMBERS": "5000", "IRMA_REQUESTS_PER_MINUTE": "50"}
    with Site(folder / "data", **limits).migrated() as site:
        files = {f"{'chest' if n % 2 else 'hand'}/{n}.png": png(n) for n in range(8)}
        site.set_up().result("import_archive", folder_of(folder / "in", files))
        site.launcher = ["prlimit", f"--as={2 * 10**9}"]
        site.start()
        yield site


def refusal(site, path, fields, *content_type):
    status, text = site.ask(f"/api/v1/{path}/", fields, *content_type)
    assert 400 <= status < 500, text
    assert len(site.neighbours()) == 8
    return text


def test_pixels(site):
    header = b"IHDR" + struct.pack(">2I5B", 60_000, 60_000, 8, 0, 0, 0, 0)
    bomb = png(0)[:12] + header + struct.pack(">I", zlib.crc32(header)) + png(0)[33:]
    assert "pixels" in refusal(site, "queries", {"image": ContentFile(bomb, "a")})


def test_bytes_of_an_upload(site):
    large = ContentFile(bytes(2**28 + 1), "a")
    assert "larger than 256" in refusal(site, "queries", {"image": large})


def test_members_and_expansion_of_an_archive(site, tmp_path):
    many = zipped(tmp_path / "many.zip", {f"{n}.png": b"" for n in range(5001)})
    with ZipFile(bomb := tmp_path / "bomb.zip", "w", ZIP_DEFLATED) as archive:
        for name in "abc":
            archive.writestr(f"{name}.png", bytes(2**26))
    for file, limit in (many, "IRMA_MAX_ARCHIVE_MEMBERS"), (bomb, "IRMA_MAX_EXPANSION"):
        fields = {"archive": ContentFile(file.read_bytes(), "a.zip"), "dry_run": True}
        assert limit in site.ask("/api/v1/imports/", fields)[1]


def test_nodes_of_a_network(site):
    nodes = {f"n{n}": {"method": "scale", "picture": "ROOT"} for n in range(20_000)}
    network = {"name": "large", "definition": {"nodes": nodes, "outputs": {}}}
    assert "100 nodes" in refusal(site, "networks", network, "application/json")


def test_points_of_a_grid(site):
    search = {"experiment": "idm", "grid": ["cap=1:1000000000000:1"]}
    assert "5,000" in refusal(site, "optimisations", search, "application/json")


def test_requests_per_minute(site):
    assert 429 in [site.ask("/api/v1/jobs/")[0] for _ in range(101)]
