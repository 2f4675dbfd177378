import pytest
from django.core.management import CommandError, call_command

from retrieval.pacs.configuration import check_sources


def test_receiver_is_off_until_it_is_configured():
    with pytest.raises(CommandError, match="IRMA_PACS_FILE"):
        call_command("receive_dicom")


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("[receiver]", "callers is missing"),
        ("[receiver]\ncallers = []", "nobody could send"),
        ('[receiver]\ncallers = ["PACS"]', "AE title and IP address"),
        ('[receiver]\ncallers = ["PACS@0.0.0.0/0"]', "AE title and IP address"),
        ('[receiver]\ncallers = ["A@127.0.0.1"]\nport = "104"', "port must be a whole number"),
        ('[servers.a]\nurl = "http://irma:sesame@127.0.0.1/"', "without a password"),
        ('[servers.a]\nurl = "http://127.0.0.1/"\npasword = "sesame"', "Its keys can be"),
        ("[servers.a]\npassword = sesame", "at line 2"),
        ('[server.a]\nurl = "http://127.0.0.1/"', "[servers.NAME]"),
        ('[receiver]\ncallers = ["A@127.0.0.1"]\ntls = true', "tls needs certificate_file"),
        ('[servers.a]\nhost = "127.0.0.1"', "title is missing"),
        ('[servers.a]\nhost = "127.0.0.1:104"\ntitle = "A"', "without a port"),
        ('[servers.a]\nhost = "::1"\ntitle = "A"\nca_file = "/sesame"', "only with tls = true"),
        (
            '[servers.a]\nhost = "localhost"\ntitle = "A"\nmove_title = "IRMA"\n'
            '[receiver]\ncallers = ["A@127.0.0.1"]',
            "move_title must differ",
        ),
        ('[folders.a]\npath = "/"', "apart from the data folder"),
    ],
)
def test_mistake_is_named_without_quoting_a_value(configure, text, reason, admin, as_user):
    configure(text)
    [error] = check_sources()
    assert reason in error.msg
    assert "sesame" not in error.msg
    assert reason in as_user(admin).get("/pacs/").text
