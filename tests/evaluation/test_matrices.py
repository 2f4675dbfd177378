import io

import numpy as np
import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from retrieval.archive.images import delete_images
from retrieval.evaluation import matrices
from retrieval.jobs.runner import run_now
from retrieval.operations.jobs import submit_due
from retrieval.pipeline.models import ResultMatrix
from tests.archive_fixtures import fill


def npz(**arrays):
    file = io.BytesIO()
    np.savez_compressed(file, **arrays)
    return SimpleUploadedFile("outside.npz", file.getvalue())


def upload(client, file):
    return client.post("/api/v1/matrices/", {"name": "theirs", "file": file})


def download(client, pk):
    with np.load(io.BytesIO(b"".join(client.get(f"/api/v1/matrices/{pk}/")))) as arrays:
        return dict(arrays)


def test_exported_parts_combine_to_the_baseline(irma, mislabelled, tmp_path):
    baseline = irma("evaluate", "--experiment", "clef-baseline")
    weights, flags = {"idm": 0.42, "ccf": 0.18, "jensen_shannon": 0.4}, []
    for matrix in irma("matrices"):
        irma("matrices", "--export", matrix["id"], tmp_path / "part.npz")
        imported = irma("matrices", "--import", tmp_path / "part.npz")
        flags += ["--matrix", f"{imported['id']}:{weights[matrix['name'].partition('(')[0]]}"]
    combined = irma("evaluate", *flags)
    for figure in ("samples", "error_rate", "mean_average_precision", "irma_score"):
        assert combined[figure] == pytest.approx(baseline[figure])


def test_a_kept_matrix_is_the_combination_without_the_pairs_left_out(irma, mislabelled, api, admin):
    run = irma("evaluate", "--experiment", "clef-baseline", "--keep-matrix")
    again = irma("evaluate", "--matrix", run["kept_matrix"], "--keep-matrix")
    for figure in ("error_rate", "mean_average_precision", "irma_score"):
        assert again[figure] == run[figure]
    client = api(admin)
    kept, same = (download(client, each["kept_matrix"])["distances"] for each in (run, again))
    assert (np.isnan(kept) == np.eye(24)).all()
    assert np.nanmean(kept, axis=1) == pytest.approx(1)
    np.testing.assert_array_equal(kept, same)
    assert f"matrices/{run['kept_matrix']}.npz" in client.get(f"/evaluation/{run['id']}/").text
    assert client.get(f"/api/v1/runs/{run['id']}/").json()["kept_matrix"] == run["kept_matrix"]


def test_an_outside_system_names_files_in_its_own_order(irma, images, api, admin, developer):
    names = np.array(["stranger", *(image.path.removesuffix(".png") for image in images[::-1])])
    regions = np.array([name[:5] for name in names])
    arrays = {
        "samples": names[:7],
        "references": names,
        "scores": 1.0 * (regions[:7, None] == regions),
    }
    assert "must be image ids" in upload(api(developer), npz(**arrays)).json()["detail"]
    stored = upload(api(admin), npz(**arrays)).json()
    assert (stored["samples"], stored["references"], stored["unknown"]) == (6, 24, 2)
    figures = irma("evaluate", "--matrix", stored["id"], "--level", "region")
    assert (figures["samples"], figures["mean_average_precision"]) == (6, 1)
    assert "18 samples" in figures["caveats"][0]
    assert api(developer).delete(f"/api/v1/matrices/{stored['id']}/").status_code == 403


@pytest.mark.django_db(transaction=True)
def test_an_export_has_no_deleted_images_and_names_for_admins_only(empty, api, admin, developer):
    ids = [image.pk for image in fill(empty, range(3), ["chest"])]
    file = npz(samples=ids, references=ids, distances=np.arange(9).reshape(3, 3).T)
    pk = upload(api(developer), file).json()["id"]
    delete_images(empty, ids[1:2])
    theirs = download(api(developer), pk)
    assert theirs.keys() == {"samples", "references", "distances"}
    assert theirs["distances"].tolist() == [[0, 6], [2, 8]]
    assert download(api(admin), pk)["sample_names"].tolist() == ["chest-0.png", "chest-2.png"]


def test_bad_files_are_refused_with_the_reason(empty, api, developer, monkeypatch):
    ids = [image.pk for image in fill(empty, range(2), ["chest"])]
    good = {"samples": ids, "references": ids, "distances": np.ones((2, 2))}
    monkeypatch.setattr("retrieval.evaluation.npz.MOST_BYTES", 10_000)
    files = {
        "not an .npz file": SimpleUploadedFile("text.npz", b"text"),
        "objects are never loaded": npz(**good | {"samples": np.array(ids, object)}),
        "must hold samples": npz(samples=ids),
        "of shape (2, 2)": npz(**good | {"distances": np.ones((2, 3))}),
        "names an image twice": npz(**good | {"samples": ids[:1] * 2}),
        "None of the references": npz(**good | {"references": [-1, 10**12]}),
        "unpacks to more than": npz(**good | {"distances": np.ones((99, 99))}),
    }
    for reason, file in files.items():
        assert reason in upload(api(developer), file).json()["detail"]
    assert not ResultMatrix.objects.exists()


@pytest.mark.django_db(transaction=True)
def test_a_run_follows_a_matrix_that_a_deletion_has_just_rewritten(
    irma, images, empty, monkeypatch
):
    kept = irma("evaluate", "--experiment=euclidean", "--keep-matrix")["kept_matrix"]
    waiting, open_matrix = [images[0].pk], matrices.open_matrix

    def late(matrix):
        if waiting:
            delete_images(empty, [waiting.pop()])
            run_now(submit_due())
            assert ResultMatrix.objects.get(pk=kept).key != matrix.key
        return open_matrix(matrix)

    monkeypatch.setattr(matrices, "open_matrix", late)
    during, after = (irma("evaluate", "--matrix", kept) for _ in range(2))
    assert during["samples"] == 23
    assert during["caveats"].pop(0).startswith("Left out: 1 sample")
    assert during | {"id": 0} == after | {"id": 0}
