import pytest

from retrieval.ingest.tables.matching import Files
from retrieval.ingest.tables.paths import folder_labels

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
    assert list(Files(FILES).named(image).paths) == expected


def test_a_label_file_means_the_file_in_its_own_folder():
    assert Files(FILES).named("IM1", beside="w/b").paths == ["w/b/IM1"]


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
        ["Doe_Jane", "RoeRichard"],
        ["Doe, Jane thorax", "Roe Richard hand"],
        ["PAT0012", "pat13"],
        ["patient1", "patient2"],
        ["P01", "P02"],
        ["19500101", "19610203"],
    ],
)
def test_patients_are_no_classes_however_many_images_they_have(patients):
    assert labels(*patients, each=50) == []
    assert labels(f"chest/{patients[0]}", f"hand/{patients[1]}") == ["chest", "hand"]
    assert labels(f"{patients[0]}/chest", f"{patients[1]}/hand") == ["chest", "hand"]


@pytest.mark.parametrize(
    "folders",
    [
        ["thorax_ll", "thorax_pa"],
        ["class_a", "class_b"],
        ["Abdomen AP", "Kopf"],
        ["0", "1"],
        ["c0", "c1"],
        ["Chest P.A.", "Fuß links", "L-Spine"],
        ["COVID-19", "Lung_Opacity", "No Finding", "Viral Pneumonia"],
    ],
)
def test_a_few_folders_with_ordinary_names_are_classes(folders):
    assert labels(*folders, each=2) == folders


def test_single_words_are_no_classes_where_they_are_likelier_patients():
    assert labels("Smith/chest", "Jones/hand") == labels("chest/Smith", "hand/Jones")
    assert labels("Smith/chest", "Jones/hand") == ["chest", "hand"]
    assert labels("Doe^Jane/visit1", "Roe^Richard/visit2") == []
    assert labels("Smith_chest", "Jones_hand") == []
    many = [f"{number:03}" for number in range(25)]
    assert labels(*many, each=3) == []
    assert labels(*many, each=30) == labels(*many, trusted=True) == many
    assert folder_labels(["Smith/1.jpg", "Jones/1.jpg"], False, by_patient=True) == {}


SURNAMES = ["Abara", "Jones", "Müller", "Okafor", "Smith"]


@pytest.mark.parametrize("each", [1, 10, 300])
@pytest.mark.parametrize(
    "folders",
    [
        SURNAMES,
        ["Jones", "Smith"],
        ["cats", "dogs"],
        ["Doe chest PA", "Roe chest PA"],
        ["A.B.", "J.S."],
    ],
)
def test_unknown_words_are_labels_only_once_the_admin_says_so(folders, each):
    assert labels(*folders, each=each) == []
    assert labels(*folders, each=each, trusted=True) == folders


def test_a_surname_among_classes_is_left_out():
    assert labels("chest", "hand", "knee", "Smith", each=40) == ["chest", "hand", "knee"]
    assert labels(*"0123456789") == list("0123456789")


def test_one_large_folder_does_not_make_classes_of_the_small_ones():
    paths = [f"teaching/{n}.png" for n in range(300)] + [f"{name}/1.png" for name in SURNAMES]
    assert folder_labels(paths, False) == {}


def test_an_inner_archive_names_a_class_only_in_known_words():
    found = labels("more.zip/knee", "chest.tar.gz", "hand.zip/hand", "Smith.zip")
    assert found == ["chest", "hand", "knee"]


def test_a_code_folder_gives_its_code():
    assert labels("chest/1123127500000", "hand/x") == ["1123-127-500-000", "hand/x"]


def test_among_classes_a_folder_with_an_unknown_word_counts_but_a_name_does_not():
    found = labels("chest", "hand", "knee", "chest_portable", "Jane Doe")
    assert found == ["chest", "chest_portable", "hand", "knee"]
