"""Boxes, outlines and masks that come with an archive."""

import json

import pytest

from retrieval.ingest.tables import paths
from retrieval.ingest.tables.outlines import Drawn
from tests.ingest.tables import findings, read


def test_masks_are_told_by_their_folders_and_names():
    masks = {"a/masks/1.png", "ManualMask/left/1.png", "a/1_mask.png", "1.0-ROI mask images-4/1"}
    assert paths.masks_among(["a/images/1.png", "images and masks/2.png", *masks]) == masks
    assert paths.masks_among(["masks/1.png", "masks/2.png"]) == set()


BOX = ((0.1, 0.2), (0.4, 0.2), (0.4, 0.6), (0.1, 0.6))
COCO = {
    "images": [{"id": 5, "file_name": "1.png", "width": 200, "height": 100}],
    "categories": [{"id": 0, "name": "Fracture"}],
    "annotations": [{"image_id": 5, "category_id": 0, "bbox": [20, 20, 60, 40]}],
}


@pytest.mark.parametrize(
    "outlines",
    [
        "image,finding,x,y,width,height\n1,Fracture,10,10,30,20",
        "Image Index,Finding Label,Bbox [x,y,w,h],,,\n1.png,Fracture,10,10,30,20",
        "file,width,height,class,xmin,ymin,xmax,ymax\n1,200,100,fracture,20,20,80,60",
        "image;finding;x1;y1;x2;y2\n1;fracture;0,1;0,2;0,4;0,6",
        json.dumps(COCO),
    ],
)
def test_outlines_become_fractions_under_the_tables_finding(outlines):
    cases = read({"t.csv": "image,fractured\n1,1\n2,0", "boxes": outlines})
    ((name, drawn),) = cases["1.png"].outlines
    assert (name, drawn.fractions(100, 50)) == ("fracture", BOX)
    assert (cases["1.png"].present, cases["2.png"].absent) == (("fracture",), ("fracture",))


def test_a_table_of_boxes_does_not_say_what_is_absent():
    assert findings("image,finding,x,y,w,h\n1,mass,2,2,5,5\n2,nodule,2,2,5,5") == ["mass", "nodule"]


def test_an_outline_of_another_picture_does_not_fit():
    points = ((10, 10), (150, 10), (150, 40))
    assert Drawn(points).fractions(100, 50) is None
    assert Drawn(points, (200, 100)).fractions(50, 100) is None


def test_yolo_gets_one_message():
    notices, tables = [], dict.fromkeys(["labels/1.txt", "labels/2.txt"], "0 0.5 0.5 0.2 0.2\n")
    assert read(tables, notices=notices) == {}
    assert [notice[:29] for notice in notices] == ["YOLO annotations are not read"]


@pytest.mark.parametrize("heading", ["lesion_type", "name"])
def test_boxes_keep_a_recurring_finding_in_unknown_words(heading):
    rows = "1,Disc space narrowing,1,2,30,40\n" * 5 + "2,Osteophytes,1,2,30,40\n" * 6
    cases = read({"t.csv": f"image_id,{heading},xmin,ymin,xmax,ymax\n{rows}"}).values()
    assert [case.outlines[0][0] for case in cases] == ["disc space narrowing", "osteophytes"]


def test_masks_that_are_kept_stay_out_of_their_images_class():
    files = [f"{name}/{kind}/1.png" for name in ("hand", "hip") for kind in ("images", "masks")]
    found = paths.folder_labels(files, trusted=False)
    assert (found["hip/images"], found["hip/masks"]) == ("hip", "hip/masks")
