from retrieval.core.spreadsheets import csv_response


def test_formulas_stay_text_and_numbers_stay_numbers():
    response = csv_response('a"b.csv', ["name", "value"], [["=1+1", -2], [" @x", "a;=b"]])
    text = b"".join(response).decode("utf-8-sig")
    assert text.splitlines() == ['"name","value"', '"\'=1+1",-2', '"\' @x","a;=b"']
    assert response["Content-Disposition"] == 'attachment; filename="a\\"b.csv"'
