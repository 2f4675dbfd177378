import io

import openpyxl
import pytest

from retrieval.archive.label_files import AmbiguousColumns, LabelFileError, image_key, read_labels

CLEAN = {"3145": ["Schädel"], "7": ["lumbar spine"]}


def labels(text, *columns, **options):
    data = text if isinstance(text, bytes) else text.encode()
    found = {}
    for row in read_labels(data, *columns, **options).rows:
        known = found.setdefault(image_key(row.image), [])
        known.extend(label for label in row.labels if label not in known)
    return found


@pytest.mark.parametrize(
    "text",
    [
        "image,label\n3145,Schädel\n7,lumbar spine\n",
        "3145;Schädel\n7;lumbar spine",
        "3145\tSchädel\r\n\r\n7\tlumbar spine\r\n",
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
    ],
)
def test_rounded_codes_and_personal_columns_are_not_taken_for_labels(text, reason):
    with pytest.raises(LabelFileError, match=reason):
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
    (row,) = read_labels(b"Split,Patient ID,image,label\nVal,12.0,a.png,chest\n").rows
    assert row == (2, "a.png", ("chest",), "12", "development", (), ())


def test_two_possible_label_columns_are_named_and_can_be_chosen():
    text = "image,label,class\n1,chest,PA\n"
    with pytest.raises(AmbiguousColumns, match=r"2 \(label\) or 3 \(class\).*--label-column"):
        labels(text)
    assert labels(text, None, "Class") == labels(text, 1, "3") == {"1": ["PA"]}


def test_the_images_at_hand_tell_which_column_holds_the_ids():
    text = "id,file,label\n1,a,chest\n2,b,hand\n"
    with pytest.raises(AmbiguousColumns):
        labels(text)
    assert labels(text, is_image={"a", "b"}.__contains__) == {"a": ["chest"], "b": ["hand"]}


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"PK\x03\x04 cut short", "workbook"),
        (b"image,patient_name\n1,Jane Doe\n", "No column holds labels"),
        (b"image,label\n1,chest, PA\n", "Line 2 has 3 cells"),
        (b'image,label\n1,"chest\n2,hand\n', "line 2 is not closed"),
        (b"image,label,split\n1,a,train\n2,b,tset\n", "Line 3"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(data, cause):
    with pytest.raises(LabelFileError, match=cause):
        read_labels(data)


def test_a_missing_column_is_refused_with_those_there_are():
    with pytest.raises(LabelFileError, match=r"no column 5.*1 \(image\), 2 \(label\)"):
        labels("image,label\n1,a\n", None, 5)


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
    file = read_labels(datasets / "irma-code" / "label-files" / name)
    assert (len(file.rows), file.id_column.number, file.label_column.number) == (rows, 1, 2)
