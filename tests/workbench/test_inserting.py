import numpy as np
import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import CommandError

from features.engine.network import NetworkError
from retrieval.pipeline.experiments import find
from retrieval.pipeline.models import Feature
from retrieval.workbench.preview import preview
from tests.archive_fixtures import phantom_file
from tests.workbench.helpers import irma, save


@pytest.fixture
def insert(tmp_path):
    def from_arrays(name="outside", **arrays):
        np.savez(tmp_path / "features.npz", **arrays)
        return irma("insert_features", tmp_path / "features.npz", "--name", name)

    return from_arrays


def test_inserted_features_are_shown_searched_evaluated_and_never_pruned(
    collection, insert, developer, as_user
):
    images = list(collection.images.order_by("pk"))
    codes = np.unique([image.labels.get().category.text for image in images], return_inverse=True)
    features, client = codes[1][:, None] * np.ones(3), as_user(developer)
    names = [image.name for image in images[:20]]
    first = insert(images=[*names, "other.png"], features=features[:21])
    assert (first["inserted"], first["unknown"]) == (20, 1)
    assert irma("prune")["features"] == 0
    save("outside", {"feature": {"method": "inserted", "name": "outside"}}, developer)
    assert irma("run_experiment", "outside")["failed_images"] == 4

    rest = insert(images=[image.pk for image in images], features=features)
    assert (rest["inserted"], rest["present"]) == (4, 20)
    measured = irma("evaluate", "--experiment", "outside")
    assert (measured["samples"], measured["nearest_neighbour_error_rate"]) == (24, 0)
    irma("run_experiment", "outside")
    page = client.get("/", {"image": images[23].pk, "experiment": "outside"})
    assert page.context["result"].neighbours[1].distance == 0
    sheet = client.get(f"/features/images/{images[0].pk}/{first['key']}/").context["sheet"]
    assert (sheet.context.name, sheet.problem) == ("inserted(outside)", "")

    upload = SimpleUploadedFile("a.png", phantom_file("chest", 9)[0])
    page = client.post("/?experiment=outside", {"image": upload}, follow=True)
    assert "Start from an archive image" in page.context["problem"]


def test_bad_files_are_refused_and_change_nothing(collection, insert):
    first, second = collection.images.values_list("pk", flat=True)[:2]
    insert(images=[first], features=[[1.0, 2.0]])
    for arrays, reason in [
        ({"features": [[1, 2]]}, "must hold the arrays"),
        ({"images": [second], "features": [[1, 2], [3, 4]]}, "a row for each"),
        ({"images": [second], "features": [[1, np.nan]]}, "NaN"),
        ({"images": [second], "features": [[1, 2, 3]]}, "another length"),
        ({"images": [second, first], "features": [[1, 2], [3, 4]]}, "another value"),
        ({"images": np.array(["a.png"], object), "features": [[1, 2]]}, "dtype=str"),
        ({"images": ["a.png"], "features": [[1, 2]]}, "None of the images"),
        ({"name": "a b", "images": [second], "features": [[1, 2]]}, "cannot be the name"),
    ]:
        with pytest.raises(CommandError, match=reason):
            insert(**arrays)
    assert Feature.objects.filter(context__method="inserted").count() == 1


def test_the_builder_previews_inserted_features(collection, insert):
    images = list(collection.images.order_by("pk"))
    insert(images=[image.pk for image in images[:9]], features=np.arange(9.0)[:, None] ** 2)
    save("outside", {"feature": {"method": "inserted", "name": "outside"}})
    network = find("outside").network
    assert preview(network, "feature", images[2]).view.facts == {"value": "[4.]"}
    nearest = preview(network, "distance", images[2]).neighbours
    assert [each.image for each in nearest[:3]] == [images[n].pk for n in (1, 0, 3)]
    with pytest.raises(NetworkError, match="Preview another image"):
        preview(network, "distance", images[9])
