import pytest

from retrieval.archive.changes import changed_since
from retrieval.archive.findings import (
    Statement,
    box,
    images_by_finding,
    normalised,
    set_findings,
    statements_of,
)
from retrieval.archive.images import delete_images, set_held
from retrieval.archive.models import EditedImage, Findings

BOX, OTHER = box(0.1, 0.2, 0.3, 0.4), box(0.5, 0.5, 1, 1)
FRACTURE = Statement("fracture", True, "imported", (BOX,))
NO_CAST = Statement("cast", False, "confirmed")
GUESS = Statement("nodule", True, "predicted", (OTHER,))


@pytest.fixture
def read(collection):
    """Three images: one with every kind of statement, one without a fracture, and one unread."""
    paths = "chest-0.png", "skull-0.png", "skull-1.png"
    first, second, third = (collection.images.get(path=path) for path in paths)
    findings = {first.pk: [FRACTURE, NO_CAST, GUESS], second.pk: [Statement("Fracture", False)]}
    set_findings(collection, findings)
    return first, second, third


def test_statements_come_back_and_the_change_log_names_their_images(collection, read):
    first, second, third = (image.pk for image in read)
    found = statements_of([first, second, third])
    assert found[first] == [NO_CAST, FRACTURE, GUESS]
    assert (found[second], found[third]) == ([Statement("fracture", False)], [])
    assert changed_since(collection, collection.revision - 1) == sorted([first, second])


def test_two_statements_about_one_finding_become_one():
    absent, guessed = Statement("fracture", False), FRACTURE._replace(source="predicted")
    second = Statement("FRACTURE", True, outlines=[[[0.5, 0.5], [1.2, 0.5], [1, 1], [0.5, 1]]])
    assert normalised([guessed, absent]) == normalised([absent, guessed]) == [absent]
    assert normalised([absent, FRACTURE, second, FRACTURE]) == [
        FRACTURE._replace(outlines=(BOX, OTHER))
    ]
    assert normalised([absent._replace(outlines=[BOX])]) == [absent]


def test_predicted_findings_and_held_images_are_in_no_list(collection, read):
    def listed(state, only=None):
        found = images_by_finding(collection, state, only)
        return {name: ids.tolist() for name, ids in found.items()}

    first, second, _ = read
    assert listed("present") == {"fracture": [first.pk]}
    assert listed("absent") == {"cast": [first.pk], "fracture": [second.pk]}
    assert listed("absent", [second.pk]) == {"fracture": [second.pk]}
    set_held(first, True)
    assert listed("present") == listed("absent", []) == {}


def test_a_deleted_image_leaves_no_finding_and_no_history(collection, read):
    delete_images(collection, [image.pk for image in read])
    assert (Findings.objects.count(), EditedImage.objects.count()) == (0, 0)


def test_api_gives_statements_and_filters_by_what_is_present(read, radiologist, api):
    def listed(**filters):
        return [each["id"] for each in client.get("/api/v1/images/", filters).json()["results"]]

    client, first = api(radiologist), read[0]
    image = client.get(f"/api/v1/images/{first.pk}/").json()
    assert image["findings"] == ["fracture"]
    assert [(each["name"], each["present"], each["source"]) for each in image["statements"]] == [
        each[:3] for each in (NO_CAST, FRACTURE, GUESS)
    ]
    assert image["statements"][1]["outlines"] == [[[0.1, 0.2], [0.3, 0.2], [0.3, 0.4], [0.1, 0.4]]]
    assert listed(finding="FRACTURE") == [first.pk]
    assert listed(finding="nodule") == listed(finding="cast") == listed(finding="none") == []
    assert listed(finding="fracture", category=read[1].labels.get().category.text) == []


def test_tiles_name_what_is_present_and_mark_what_is_predicted(read, radiologist, as_user):
    client, first = as_user(radiologist), read[0]
    near = first.collection.images.get(path="chest-2.png")
    for url in "/archive/", "/archive/?finding=fracture", f"/?image={near.pk}":
        page = client.get(url).text
        assert page.count('<span class="finding">fracture</span>') == 1
        assert '<span class="finding predicted">nodule? <small>predicted' in page
        assert ">cast<" not in page.partition('class="facets"')[0]
    assert client.get("/archive/?finding=fracture").text.count('class="thumbnail"') == 1


def test_neighbours_and_exports_have_what_is_present(read, radiologist, api, as_user):
    near = read[0].collection.images.get(path="chest-2.png")
    answer = api(radiologist).post("/api/v1/queries/?k=24", {"image_id": near.pk}).json()
    found = {each["id"]: each["findings"] for each in answer["neighbours"]}
    assert [found[image.pk] for image in read] == [["fracture"], [], []]
    exported = as_user(radiologist).get(f"/queries/{answer['id']}/?as=csv").getvalue().decode()
    assert (exported.count("fracture"), "nodule" in exported) == (1, False)


def test_an_images_page_tells_absent_from_not_known(read, radiologist, as_user):
    pages = [as_user(radiologist).get(image.get_absolute_url()).text for image in read]
    assert 'points="0.1,0.2 0.3,0.2 0.3,0.4 0.1,0.4"' in pages[0]
    assert "nodule (predicted)</text>" in pages[0]
    assert "Absent <small>(imported)</small>: fracture" in pages[1]
    assert ["are not known" in page for page in pages] == [False, False, True]
