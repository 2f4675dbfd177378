"""What tables say about files, without a database."""

import bz2
import gzip
import io
import lzma

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from retrieval.archive.label_files import image_key, read_codes
from retrieval.core.tables import TableError, cell_of, terms_of
from retrieval.ingest.tables import paths
from retrieval.ingest.tables.roles import Question, Role
from tests.ingest.archives import zipped
from tests.ingest.tables import findings, read

CLEAN = {"3145": ["Schädel"], "7": ["lumbar spine"]}


def labels(*given, **chosen):
    return {image_key(path): list(case.labels) for path, case in read(*given, **chosen).items()}


def facts(*given, **chosen):
    return [dict(case.facts) for case in read(*given, **chosen).values()]


@pytest.mark.parametrize(
    "text",
    [
        "image,label\n3145,Schädel\n7,lumbar spine\n",
        "3145;Schädel\n7;lumbar spine",
        "3145\tSchädel\r\n\r\n7\tlumbar spine\r\n",
        "image|label\n3145|Schädel\n7|lumbar spine\n",
        "3145,Schädel\r7,lumbar spine\r",
        "   3145 Schädel\n      7 lumbar spine\n",
        "Labels, second try\n;;\nID;Class;\n3145;Schädel;\n;;\n7;lumbar spine;\n",
        "Labels of the study\n\n3145,Schädel\n7,lumbar spine\n",
        "notes,LABEL,File Name\nx,Schädel,a/3145.png\n,lumbar spine,007.PNG\n",
        "Aufnahme;Körperteil\n3145.0;Schädel\n7.0;lumbar spine\n",
        ',image,label\n0,"3,145", Schädel \n1,7,lumbar\xa0spine\n',
        "# made by hand\nimage,label\n3145,Scha\u0308del\nimage,label\n7,lumbar spine\n",
    ],
)
def test_every_layout_gives_the_same_labels(text):
    assert labels(text) == CLEAN


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_every_encoding_gives_the_same_labels(encoding):
    assert labels("image,label\n3145,Schädel\n7,lumbar spine\n".encode(encoding)) == CLEAN


def test_a_workbook_is_read_past_its_cover_sheet():
    workbook = openpyxl.Workbook()
    workbook.active.append(["About this file"])
    sheet = workbook.create_sheet()
    for row in [["Labels"], [], ["id", "label"], [3145.0, "Schädel"], [7, "lumbar spine"]]:
        sheet.append(row)
    workbook.save(file := io.BytesIO())
    assert labels(file.getvalue()) == CLEAN


def test_a_merged_cell_holds_for_each_of_its_rows():
    sheet = (workbook := openpyxl.Workbook()).active
    for row in [[], ["Labels"], ["id", "label"], [1, "hand"], [2], [3, "hip"], [None, "femur"]]:
        sheet.append([None, *row])
    for cells in ("B2:C2", "C4:C5", "B6:B7", "F4:F30"):
        sheet.merge_cells(cells)
    workbook.save(file := io.BytesIO())
    assert labels(file.getvalue()) == {"1": ["hand"], "2": ["hand"], "3": ["hip", "femur"]}


def test_a_list_from_a_data_frame_holds_several_labels():
    text = "id,label\n1,\"['hand', 'chest, PA']\"\n2,[]\n3,[old] hip"
    assert labels(text) == {"1": ["hand", "chest, PA"], "2": [], "3": ["[old] hip"]}


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("id,code\n1,1.12113E+12", "Line 2: a spreadsheet has rounded"),
        ("Datei;Nachname\n1.png;Doe", "No column holds labels"),
        ("file,accession_code\n1.png,A12", "No column holds labels"),
        ("1.png,Doe^Jane", "No column holds labels"),
        ("1.png,Jane Doe", "No column holds labels"),
        ("image,owner\n1.png,Okafor", "No column holds labels"),
        ("image,product code,label printer\n1.png,K17,east", "No column holds labels"),
    ],
)
def test_rounded_codes_and_personal_columns_are_not_taken_for_labels(text, reason):
    with pytest.raises(TableError, match=reason):
        labels(text)


def test_a_failed_formula_is_no_label():
    assert labels("id;label\n1;#NV\n2;#NAME?\n3;hand") == {"1": [], "2": [], "3": ["hand"]}


def test_several_labels_are_kept_from_one_cell_and_from_several_rows():
    text = "image;label\n1;hand|wrist\n1;chest, PA\n2;\\N\n3;1121-127-700-500, 1121-12*-7**-500\n"
    assert labels(text) == {
        "1": ["hand", "wrist", "chest, PA"],
        "2": [],
        "3": ["1121-127-700-500", "1121-12*-7**-500"],
    }


def test_patient_and_split_are_read():
    (case,) = read("Split,Patient ID,image,label\nValidate,12.0,1.png,chest\n").values()
    assert (case.labels, case.patient, case.split) == (("chest",), "12", "development")


def test_two_possible_label_columns_are_named_and_can_be_chosen():
    text = "image,label,class\n1,chest,ribs\n"
    with pytest.raises(Question, match=r"2 \(label\) or 3 \(class\).*--label-column"):
        labels(text)
    assert labels(text, label=["Class"]) == labels(text, label=["3"]) == {"1": ["ribs"]}
    assert labels(text, label=["2..3"]) == {"1": ["chest", "ribs"]}


def test_the_images_at_hand_tell_which_column_holds_the_ids():
    text = "id,file,label\n1,a,chest\n2,b,hand\n"
    assert labels(text, ["a.png", "b.png", "1.png"]) == {"a": ["chest"], "b": ["hand"]}
    with pytest.raises(Question, match="--id-column"):
        labels("image,file,label\n1,2,chest\n2,1,hand\n")


@pytest.mark.parametrize(
    "text",
    [
        "image,age,label\n8.png,1,chest\n9.png,2,hand\n",
        "image,patient,label\n8,1,chest\n9,2,hand\n",
        ",code,label\n1,k,chest\n2,m,hand\n",
    ],
)
def test_numbers_that_fit_files_by_chance_are_not_taken_for_ids(text):
    with pytest.raises(TableError, match="fits no file"):
        labels(text)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"PK\x03\x04 cut short", "workbook"),
        (b"image,patient_name\n1,Jane Doe\n", "No column holds labels"),
        (b"image,label\n1,chest, PA\n", "Line 2 has 3 cells"),
        (b'image,label\n1,"chest\n2,hand\n', "line 2 is not closed"),
        (b"\x1f\x8b cut short", "cannot be unpacked"),
        ("image,label\n1,череп\n".encode("cp1251"), "Line 2 .* code page"),
        ("image,label\n1,żebra\n".encode("cp1250"), "Line 2 .* code page"),
        (b"image,finding,x,y,w,h\n1,mass,3,4,,9\n2,mass,3,4,5,9", "Line 2 has no whole box"),
        (b'{"images": [], "categories": []}', "'annotations' is missing"),
        (b"image,label,split\n1,a,train\n2,b,tset\n", "Line 3"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(data, cause):
    with pytest.raises(TableError, match=cause):
        read(data)


def test_a_missing_column_is_refused_with_those_there_are():
    with pytest.raises(TableError, match=r"no column 5.*1 \(image\), 2 \(label\)"):
        labels("image,label\n1,a\n", label=["5"])


def test_ids_that_differ_keep_different_keys():
    ids = ["1.2.840.1", "1.2.840.10", "3", "3,000", "30", "a.1", "a"]
    assert len(set(map(image_key, ids))) == len(ids)


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("clef2007-train.txt", 11000),
        ("clef2007-with-clutter.txt", 12729),
        ("clef2009-test.csv", 1733),
    ],
)
def test_the_campaigns_files_are_read(datasets, name, rows):
    read = read_codes(datasets / "irma-code" / "label-files" / name)
    assert (len(read), read[0].image.isdigit(), len(read[0].labels[0])) == (rows, True, 16)


@pytest.mark.parametrize(
    "pack",
    [
        gzip.compress,
        bz2.compress,
        lzma.compress,
        lambda d: zipped(io.BytesIO(), {"t": d}).getvalue(),
    ],
)
def test_a_compressed_table_is_read(pack):
    assert labels(pack("3145,Schädel\n7,lumbar spine".encode())) == CLEAN


@given(
    st.lists(st.text("ab19 |;,'\"\\[]-NA", min_size=1).map(str.split).map(" ".join), unique=True)
)
def test_any_terms_can_be_written_into_a_cell(terms):
    terms = list(filter(None, terms))
    assert list(terms_of(cell_of(terms))) == terms


def test_blanks_part_numbers_and_the_columns_of_a_ragged_table():
    assert labels("image,Target\n1,9 21 \n2,3") == {"1": ["9", "21"], "2": ["3"]}
    ragged = "1 G CIRC B 500 400\n2 D NORM\n"
    assert labels(ragged, label=["3"]) == {"1": ["CIRC"], "2": ["NORM"]}


def test_columns_of_flags_stand_for_their_headings():
    text = "id,hand,hip,checked,fractured,frontal,lateral\n1,1,0,1,1,1,0\n2,1,1,0,0,1,1\n"
    assert labels(text) == {"1": ["hand"], "2": ["hand", "hip"]}
    assert findings(text) == ["fractured", "-fractured"]
    assert facts(text) == [{"view": "FRONTAL"}, {}]
    assert labels(text, label=["hip", "frontal..lateral"])["2"] == ["hip/frontal", "hip/lateral"]


FLAGGED = "id,No Finding,Edema,Mass\n1,1.0,,\n2,,-1.0,1.0\n3,,0.0,\n"


@pytest.mark.parametrize(
    ("chosen", "expected"),
    [
        ({}, ["-edema -mass", "mass", "-edema"]),
        ({"blank": "absent"}, ["-edema -mass", "mass", "-edema -mass"]),
        ({"uncertain": "present"}, ["-edema -mass", "edema mass", "-edema"]),
    ],
)
def test_uncertain_and_blank_are_not_known_unless_the_admin_says_so(chosen, expected):
    assert findings(FLAGGED, **chosen) == expected


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["Mass|Effusion", "No Finding", ""], ["effusion mass", "-effusion -mass", ""]),
        (['"Mass, Effusion"', "mass", "NA"], ["effusion mass", "mass -effusion", ""]),
        (["mass", "", "no mass"], ["mass", "-mass", "-mass"]),
    ],
)
def test_a_list_makes_the_findings_that_it_does_not_name_absent(cells, expected):
    rows = "".join(f"{number},{cell}\n" for number, cell in enumerate(cells, 1))
    assert findings(f"image,findings\n{rows}") == expected


def test_diagnoses_do_not_displace_the_anatomy_in_headers():
    text = "image,class\n1,Lung Opacity\n2,Normal\n"
    assert findings(text, dicom=True) == ["lung opacity", "-lung opacity"]
    assert labels(text, dicom=True) == labels(text, finding=["class"]) == {"1": [], "2": []}
    assert labels(text) == {"1": ["Lung Opacity"], "2": ["Normal"]}


@pytest.mark.parametrize(
    "heading", ["diagnosis", "findings", "Befund", "comment", "Name", "reader"]
)
@pytest.mark.parametrize("cell", ["Jane Roe", "fracture seen by Dr Roe", "roe", "Roe^Jane"])
def test_text_that_may_hold_a_name_is_not_kept_unasked(heading, cell):
    cases = read(f"image,label,{heading}\n1,hand,{cell}\n2,hand,fracture\n")
    assert "roe" not in str(cases).lower()


def test_several_notes_keep_their_headings():
    text = "image,label,sex,offset\n1,hand,m,-25\n"
    assert read(text, note=["sex", "offset"])["1.png"].notes == "sex: m\noffset: -25"
    assert read(text, note=["offset"])["1.png"].notes == "-25"


@pytest.mark.parametrize(
    ("heading", "cell", "expected"),
    [
        ("View Position", "a.p. supine", {"view": "AP"}),
        ("projection", "L", {"view": "LATERAL"}),
        ("label", "chest/pa", {"view": "PA"}),
        ("label", "frontal sinus", {}),
        ("Seite", "links", {"laterality": "L"}),
        ("gender", "Female", {"sex": "F"}),
        ("male", "False", {"sex": "F"}),
        ("Patient Age", "058Y", {"age_band": "50-59"}),
        ("age", "10,5", {"age_band": "10-19"}),
        ("age in months", "30", {"age_band": "0-9"}),
        ("age", "97", {"age_band": "90+"}),
        ("StudyDate", "20240201", {"study_date": "2024-02-01"}),
        ("date", "1.2.24", {"study_date": "2024-02-01"}),
        ("date", "2/13/2024 1:05 PM", {"study_date": "2024-02-13", "study_time": "13:05:00"}),
        ("date", "March 1, 2020", {"study_date": "2020-03-01"}),
        ("date", "45323", {"study_date": "2024-02-01"}),
        ("StudyTime", "93005.5", {"study_time": "09:30:05"}),
        ("birth date", "1950-01-01", {}),
    ],
)
def test_facts_are_spelled_as_a_headers_are(heading, cell, expected):
    assert facts(f"image;patient;{heading}\n1;7;{cell}\n") == [expected]


def test_a_date_that_reads_both_ways_is_not_guessed():
    text, notices = "image,label,date\n1,hand,01/02/2024\n", []
    assert (facts(text, notices=notices), "--date-order" in notices[0]) == ([{}], True)
    with pytest.raises(TableError, match="--date-order"):
        read(text, date=["date"])
    assert facts(text, date_order="mdy") == [{"study_date": "2024-01-02"}]


def test_a_value_that_is_not_understood_is_told_and_can_be_renamed():
    text, notices = "image,view\n1,PA\n2,PA\n3,2\n", []
    assert facts(text, notices=notices)[2] == {}
    assert "'2' in line 4" in notices[0]
    assert facts(text, renames={"2": "lateral"})[2] == {"view": "LATERAL"}


def test_rows_that_disagree_settle_nothing():
    (case,) = read("image,patient,mass\n1,7,1\n1,8,0\n").values()
    assert (case.patient, case.present, case.absent) == ("", (), ())
    assert case.remark.endswith("patient, mass.")


STUDIES = ["p1/s50/a.jpg", "p1/s50/b.jpg", "p2/s51/c.jpg"]


@pytest.mark.parametrize(
    "tables",
    [
        {"t.csv": "folder,mass\nset/p1/s50/,1\nset/p2/s51/,0"},
        {"t.csv": "study_id,mass\n50,1\n51,0"},
        {"t.csv": "patient,mass\n1,1\n2,0"},
        {
            "t.csv": "patient,study,mass\nP,1,1\nQ,1,0",
            "u.csv": "file,patient,study\na,P,1\nb,P,1\nc,Q,1",
        },
        {
            "t.csv": "image_id,mass\n7,1\n8,1\n9,0",
            "u.csv": "image_id,path\n7,a.jpg\n8,b.jpg\n9,c.jpg",
        },
        {"t.csv": "StudyInstanceUID,mass\n1.2.3.4.5,1\n1.2.3.4.6,0"},
        {"t.csv": "accession,mass\nA5,1\nA6,0"},
    ],
)
def test_a_row_holds_for_the_images_of_its_folder_study_or_patient(tables):
    ids = [[("uid", f"1.2.3.4.{n}"), ("accession", f"A{n}")] for n in (5, 5, 6)]
    headers = list(zip(STUDIES, ids, strict=True))
    assert findings(tables, STUDIES, headers=headers) == ["mass", "mass", "-mass"]


def test_several_rows_of_a_patient_are_not_spread_over_all_their_images():
    assert read({"t.csv": "patient,side,mass\n1,L,1\n1,R,0"}, STUDIES) == {}


def test_a_folder_column_tells_namesakes_apart():
    cases = read("folder,file,label\na,1,hand\nb,1,hip", ["a/1.png", "b/1.png"])
    assert [case.labels for case in cases.values()] == [("hand",), ("hip",)]


def test_a_downloads_renamed_folders_are_found_by_the_first_one():
    files = ["set/case_1/2016-NA/full/1-1.dcm", "set/case_2/2016-NA/full/1-1.dcm"]
    assert list(read("path,view\ncase_2/1.2.9.1/1.2.9.2/000000.dcm,CC", files)) == files[1:]


def test_lists_give_the_split_in_their_names():
    cases = read({"train_val_list.txt": "1.png\n2.png", "test_list.txt": "3.png"})
    assert [case.split for case in cases.values()] == ["train", "train", "test"]
    assert read({"test.csv": "image,label\n1,hand"})["1.png"].split == ""


def test_paths_and_constants_have_roles_too():
    files = ["XR_HAND/patient1/study1_positive/1.png", "XR_HIP/patient2/study1_negative/1.png"]
    assert paths.suggested_pattern(files) == "{patient}/{study}/*"
    pattern, renames = "XR_{label}/{patient}/*_{finding}/*", {"positive": "abnormal"}
    chosen = {"path_pattern": pattern, "renames": renames, "constants": {Role.VIEW: "pa"}}
    first, second = read({}, files, **chosen).values()
    assert (first.labels, first.patient, first.facts) == (("HAND",), "patient1", (("view", "PA"),))
    assert (first.present, second.absent) == (("abnormal",), ("abnormal",))
    with pytest.raises(TableError, match="'sideways' is no view"):
        read({}, files, constants={Role.VIEW: "sideways"})


def test_a_spreadsheets_total_and_number_formats_change_nothing():
    text = 'image,mass,x,y,w,h\n1,1,"1,200.5",1 000,2,2\n2,(1),,,,\n3,0,,,,\nTotal,7,,,,'
    assert findings(text) == ["mass", "", "-mass"]
    assert read(text)["1.png"].outlines[0][1].points[0] == (1200.5, 1000)


@pytest.mark.parametrize("heading", ["no_effusion", "Negative for Effusion", "effusion excluded"])
def test_a_heading_that_denies_a_finding_makes_it_absent(heading):
    assert findings(f"image,{heading},mass\n1,1,1\n2,0,0\n") == ["mass -effusion", "-mass"]


@pytest.mark.parametrize(
    ("table", "said"),
    [
        ("image,reader,x,y,width,height\n1,Roe,1,2,3,4\n", "Its boxes are not kept"),
        ("1.png,Roe,5\n2.png,Doe,6\n", "Nothing is kept of column 2, 3."),
    ],
)
def test_a_table_that_gives_nothing_says_so(table, said):
    read({"t.csv": table}, notices=(notices := []))
    assert said in notices[0]
    assert "Roe" not in notices[0]


def test_names_in_capitals_are_not_taken_for_labels():
    with pytest.raises(Question, match="No column holds labels"):
        read("1.png,JANE ROE\n2.png,JOHN DOE\n")
    assert labels("1.png,LUMBAR SPINE\n") == {"1": ["LUMBAR SPINE"]}
