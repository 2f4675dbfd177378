import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import CommandError

CODE = "1124-410-620-625"


@pytest.fixture
def score(irma, tmp_path):
    def scored(truth, predictions, *flags, encoding="utf-8"):
        (tmp_path / "truth.csv").write_text(truth, encoding)
        (tmp_path / "run.txt").write_text(predictions, encoding)
        return irma("score", tmp_path / "truth.csv", tmp_path / "run.txt", *flags)

    return scored


def test_the_organisers_examples(score, datasets):
    table = datasets / "irma-code" / "code-2008-04-14.txt"
    endings = ["62*-62*", "62*-621", "620-62C", "620-615", "620-6*5", "620-6**", "620-625"]
    found = [score(f"1;{CODE}", f"1 1124-410-{end}", "--code-table", table) for end in endings]
    assert [result["total"] for result in found] == [0.025, 0.05, 0.05, 0.2, 0.1, 0.1, 0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_clutter_is_free_and_a_missing_prediction_costs_one(score, encoding):
    truth = f"image_id;irma_code\n1;{CODE}\n2;{CODE}\n3;CCCC-CCC-CCC-CCC\n4;{CODE}\n"
    found = score(truth, f"001.png {CODE}\n4 2124-410-620-625\n9 {CODE}\n", encoding=encoding)
    assert found == {
        "total": 1.25,
        "images": 4,
        "clutter": 1,
        "missing": 1,
        "unmatched": 1,
        "code_table": False,
    }


@pytest.mark.parametrize(
    ("predictions", "reason"),
    [
        (f"1 {CODE}\n2 1124-410\n", "Line 2 of the predictions: '1124-410' is not an IRMA code"),
        (f"1 {CODE}\n1 1124-410-620-62*\n", "Line 2 of the predictions: 1 has a second code"),
        ("", "empty"),
        (f"id,label,predicted\n1,{CODE},{CODE}\n", "Keep only the ids and the predicted codes"),
    ],
)
def test_a_bad_submission_is_refused(score, predictions, reason):
    with pytest.raises(CommandError, match=reason):
        score(f"1;{CODE}\n2;{CODE}\n", predictions)


def test_the_api_scores_uploads(api, developer):
    texts = {"truth": f"1;{CODE}\n2;{CODE}\n", "predictions": f"1 {CODE}\n"}
    files = {name: SimpleUploadedFile(name, text.encode()) for name, text in texts.items()}
    assert api(developer).post("/api/v1/score/", files).json()["total"] == 1
