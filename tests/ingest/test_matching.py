import pytest

from retrieval.ingest.class_folders import folder_labels
from retrieval.ingest.matching import Matcher

FILES = [
    "w/a/007.png",
    "w/a/1.2.840.10.jpg",
    "w/a/IM1",
    "w/b/IM1",
    "w/b/8.png",
    "w/b/08.png",
    "w/Top.x",
]


@pytest.mark.parametrize(
    ("image", "expected"),
    [
        ("007.png", ["w/a/007.png"]),
        ("7.0", ["w/a/007.png"]),
        ("007.dcm", ["w/a/007.png"]),
        ("C:\\scans\\a\\007.PNG", ["w/a/007.png"]),
        ("1.2.840.10", ["w/a/1.2.840.10.jpg"]),
        ("1.2.840", []),
        ("08", ["w/b/08.png"]),
        ("8.0", ["w/b/8.png", "w/b/08.png"]),
        ("b/IM1", ["w/b/IM1"]),
        ("IM1", ["w/a/IM1", "w/b/IM1"]),
        ("b/007.png", []),
        ("images/top", ["w/Top.x"]),
    ],
)
def test_an_id_finds_the_files_that_it_can_mean(image, expected):
    assert Matcher(FILES).match(image).paths == expected


def test_a_label_file_means_the_file_in_its_own_folder():
    assert Matcher(FILES).match("IM1", beside="w/b").paths == ["w/b/IM1"]


def labels(*folders, each=1, trusted=False):
    paths = [f"{folder}/{number}.png" for folder in folders for number in range(each)]
    return sorted(set(folder_labels(paths, trusted).values()))


def test_class_folders_nest_below_a_wrapping_folder():
    found = labels("set/train/chest/pa", "set/test/chest/lateral", "set/train/lumbar spine/images")
    assert found == ["chest/lateral", "chest/pa", "lumbar spine"]
    assert labels("chest") == []


@pytest.mark.parametrize(
    "patients",
    [
        ["Doe^Jane", "Roe^Richard"],
        ["Jane Doe", "John Head"],
        ["doe_j", "roe_r"],
        ["patient1", "patient2"],
        ["P01", "P02"],
        ["19500101", "19610203"],
    ],
)
def test_patients_are_no_classes_however_many_images_they_have(patients):
    assert labels(*patients, each=50) == []
    assert labels(f"chest/{patients[0]}", f"hand/{patients[1]}") == ["chest", "hand"]
    assert labels(f"{patients[0]}/chest", f"{patients[1]}/hand") == ["chest", "hand"]


def test_unknown_words_are_classes_if_large_or_on_request():
    assert labels("Smith", "Jones", each=3) == []
    assert labels("torace", "mano", each=50) == labels("torace", "mano", trusted=True)
    assert labels("torace", "mano", trusted=True) == ["mano", "torace"]


def test_a_code_folder_gives_its_code():
    assert labels("chest/1123127500000", "hand/x") == ["1123-127-500-000", "hand/x"]


def test_among_classes_a_folder_with_an_unknown_word_counts_but_a_name_does_not():
    found = labels("chest", "hand", "knee", "chest_portable", "Jane Doe")
    assert found == ["chest", "chest_portable", "hand", "knee"]
