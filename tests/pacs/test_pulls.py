"""Pulls, links and connection tests against Orthanc and dcmqrscp, with and without TLS."""

import gc
import json
import logging
import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import date
from pathlib import Path

import pytest
from django.db import connection
from pynetdicom.acse import ACSE

from retrieval.archive.identity import pseudonym
from retrieval.archive.models import Image
from retrieval.jobs.runner import run_now
from retrieval.pacs.client import Matches, NotDelivered
from retrieval.pacs.configuration import Receiver, Server, configured, named
from retrieval.pacs.diagnosis import diagnose
from retrieval.pacs.dimse import DimseClient
from retrieval.pacs.listing import Lister
from retrieval.pacs.pull import connect
from retrieval.pacs.receiver import listening
from retrieval.pacs.services import arrivals, overview, start_search
from retrieval.search.models import Query
from tests.ingest.archives import dcm
from tests.pacs.peers import fetch, traces
from tests.pacs.programs import (
    STORESCU,
    Dcmqrscp,
    Orthanc,
    free_port,
    needs_dcmtk,
    needs_orthanc,
    needs_stunnel,
    table,
)
from tests.server import wait_until

pytestmark = [pytest.mark.peers, needs_dcmtk, needs_orthanc, needs_stunnel]
# After a failed connection, pynetdicom leaves its socket to the garbage collector.
pytestmark += [pytest.mark.filterwarnings("ignore:unclosed <(ssl|socket):ResourceWarning")]

ROOT, CAP = "1.2.826.0.1.777", 2
#: Two are out of the range, and one day has more studies than the cap. Study 6 has two films.
DAYS = ["20191231", "20200101", "20200105", "20200105", "20200105", "20200105", *["20200131"] * 2]
DAYS += ["20200201"]
JANUARY, LOST = {"since": date(2020, 1, 1), "until": date(2020, 1, 31)}, 4
ROUTES = ["orthanc web", "orthanc get", "orthanc move", "dcmqrscp get", "dcmqrscp move"]
ROUTES += [f"{route} tls" for route in ROUTES]


def ids(number):
    study = 6 if number == 7 else number
    return {
        "StudyInstanceUID": f"{ROOT}.1.{study}",
        "SeriesInstanceUID": f"{ROOT}.2.{study}",
        "SOPInstanceUID": f"{ROOT}.3.{number}",
        "AccessionNumber": f"ACC-{study}",
        "PatientID": f"MRN-{study}",
        "StudyTime": f"{8 + study:02}0000",
    }


@pytest.fixture(scope="module")
def peers(certificates):
    """``peers(route)`` gives the keys of a table. Each peer is started once."""
    running = {}

    def keys(route):
        name, way, *tls = route.split()
        if (key := (name, bool(tls))) not in running:
            secure = certificates if tls else None
            limits = {"LimitFindResults": CAP, "LimitFindInstances": CAP}
            made = Orthanc(secure, dimse=True, **limits) if name == "orthanc" else Dcmqrscp(secure)
            peer = running[key] = stack.enter_context(made)
            for number, day in enumerate(DAYS):
                peer.store(dcm(number, StudyDate=day, PatientName="Quillfeather", **ids(number)))
            peer.lose(ids(LOST)["SOPInstanceUID"])
        return running[key].keys(way)

    with ExitStack() as stack:
        yield keys


@pytest.fixture(autouse=True)
def collected():
    yield
    gc.collect()


def kill_in_the_middle(job, settings):
    overrides = {"DATABASES": {"default": connection.settings_dict}}
    overrides |= {"IRMA_PACS_FILE": settings.IRMA_PACS_FILE}
    (settings.IRMA_DATA_DIR / "patient.key").write_bytes(settings.IRMA_PATIENT_KEY)
    script = Path(__file__).with_name("killed_pull.py")
    environment = {"IRMA_DATA_DIR": str(settings.IRMA_DATA_DIR)}
    environment |= {"DJANGO_SETTINGS_MODULE": "irma_web.settings"}
    command = [sys.executable, script, json.dumps([job.pk, overrides])]
    ended = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert ended.returncode == -signal.SIGKILL, ended.stderr
    return ended.stderr


@pytest.mark.parametrize("route", ROUTES)
def test_pull_gets_each_instance_once_despite_a_cap_a_kill_and_a_lost_file(
    transactional_db, configure, peers, settings, monkeypatch, caplog, route
):
    configure(table(**peers(route)))
    job = start_search(None, "main", **JANUARY)
    log = kill_in_the_middle(job, settings)
    assert Image.objects.count() == 2
    if route.startswith("dcmqrscp"):  # It has no cap of its own, so its answers are cut silently.
        search = DimseClient.search
        monkeypatch.setattr(DimseClient, "search", lambda *a: Matches(search(*a).found[: CAP + 1]))
    caplog.set_level(logging.DEBUG)
    assert run_now(job).result == {"found": 7, "imported": 6, "failed": 1}, job.error
    wanted = [pseudonym(ids(n)["SOPInstanceUID"]) for n in range(1, 8) if n != LOST]
    assert sorted(Image.objects.values_list("instance_uid", flat=True)) == sorted(wanted)
    assert arrivals().count() == 7
    left = traces(log + caplog.text)
    assert [secret for secret in (ROOT, "ACC-", "MRN-", "Quillfeather") if secret in left] == []


@pytest.mark.parametrize(
    ("numbers", "requests"),
    [
        ([1, 2, 6, 7], ["STUDY"]),
        ([1, 2, 6], ["STUDY", "IMAGE"]),  # The other film of study 6 is not wanted.
        ([1, 1, 2], ["IMAGE"] * 3),  # Files with one UID could not be told apart.
        ([1, 2, LOST], ["STUDY", "IMAGE"]),
    ],
)
def test_c_move_asks_for_whole_studies_together(configure, peers, monkeypatch, numbers, requests):
    def noted(client, identifier):
        asked.append(identifier.QueryRetrieveLevel)
        return move(client, identifier)

    asked, move = [], DimseClient._move
    monkeypatch.setattr(DimseClient, "_move", noted)
    configure(table(**peers("orthanc move")))
    with connect(named(Server, "main"), lambda: None) as pacs:
        pages = Lister(pacs).instances({"StudyDate": "20200101-20200131"}, ["CR", "DX"])
        listed = {each["SOPInstanceUID"]: each for page in pages for each in page}
        instances = [listed[ids(number)["SOPInstanceUID"]] for number in numbers]
        pacs.prefetch(instances)
        for number, instance in zip(numbers, instances, strict=True):
            if number == LOST:
                with pytest.raises(NotDelivered):
                    pacs.fetch(instance)
            else:
                assert instance["SOPInstanceUID"].encode() in pacs.fetch(instance)
        assert asked == requests
        if LOST in numbers:
            pacs.prefetch(instances)
            assert asked == requests


@pytest.mark.parametrize("route", ROUTES[:5])
def test_links_open_from_a_real_pacs(
    transactional_db, collection, configure, peers, radiologist, api, route
):
    def opened(**link):
        return api(radiologist).get("/api/v1/open/", link | {"experiment": "icons"})

    configure(table(**peers(route)))
    radiologist.may_fetch = True
    radiologist.save()
    assert opened(accession="ACC-2").data["neighbours"]
    assert len(opened(study=f"{ROOT}.1.6").data["films"]) == 2
    assert opened(study=f"{ROOT}.1.6", instance=f"{ROOT}.3.7").data["neighbours"]
    assert Query.objects.count() == 3
    assert (opened(accession="ACC").status_code, opened(accession="ACC-4").status_code) == (
        404,
        502,
    )
    assert opened(instance=f"{ROOT}.3.1").data["neighbours"]


def test_two_clients_take_turns_at_the_port_for_c_move(configure, peers):
    def sent(number):
        with connect(named(Server, "main"), lambda: None) as pacs:
            return [ids(number)["PatientID"].encode() in pacs.fetch(ids(number)) for _ in range(2)]

    configure(table(**peers("orthanc move")))
    with ThreadPoolExecutor() as threads:
        assert list(threads.map(sent, [1, 2])) == [[True, True]] * 2


@pytest.mark.parametrize(
    ("route", "change", "words"),
    [
        ("orthanc get tls", {}, "can fetch images"),
        ("orthanc web tls", {}, "can fetch images"),
        ("dcmqrscp move", {}, "can fetch images"),
        ("orthanc get", {"port": "free"}, "Nothing listens"),
        ("orthanc get", {"title": "OTHER"}, "another AE title"),
        ("dcmqrscp get", {"title": "OTHER"}, "AE title"),
        ("orthanc get", {"calling_title": "NEW"}, "lets IRMA's AE title"),
        ("orthanc move", {"move_title": "NEW"}, "move_title"),
        ("dcmqrscp move", {"move_title": "NEW"}, "does not know where to send"),
        ("orthanc move", {"move_port": "free"}, "move_port"),
        ("orthanc move", {"move_from": "127.0.0.2"}, "move_from must allow"),
        ("orthanc get", {"tls": True}, "TLS"),
        ("orthanc get tls", {"tls": False, "as": None}, "whether it uses TLS"),
        ("orthanc get tls", {"as": ("", "ca")}, "client certificate"),
        ("orthanc get tls", {"as": ("irma", "stranger")}, "not trusted. Check ca_file"),
        ("orthanc get tls", {"host": "localhost"}, "another host name"),
        ("orthanc get tls", {"as": ("nobody", "ca")}, "must be readable PEM"),
        ("dcmqrscp get tls", {"as": ("stranger", "ca")}, "client certificate"),
        ("orthanc web tls", {"as": ("irma", "stranger")}, "not trusted. Check ca_file"),
        ("orthanc web tls", {"as": ("stranger", "ca")}, "client certificate"),
        ("orthanc web", {"password": "wrong"}, "credentials"),
    ],
)
def test_connection_test_names_the_fault(db, configure, peers, certificates, route, change, words):
    keys = peers(route) | {k: free_port() if v == "free" else v for k, v in change.items()}
    if "as" in keys:
        keys = {key: value for key, value in keys.items() if not key.endswith("_file")}
        keys |= certificates.keys(*names) if (names := keys.pop("as")) else {}
    configure(table(**keys))
    diagnosis = diagnose(named(Server, "main"))
    assert words in diagnosis.lines[-1]
    assert diagnosis.ok == (not change)


def test_silent_dicom_server_does_not_hold_up_a_cancelled_job(transactional_db, configure):
    class Stop(Exception):
        pass

    def tick():
        if (ticks := ticks_left.pop()) == 0:
            raise Stop(ticks)

    ticks_left = [0, 1, 2]
    with socket.create_server(("127.0.0.1", 0)) as silent:
        configure(table(host="127.0.0.1", port=silent.getsockname()[1], title="PACS"))
        with pytest.raises(Stop), connect(named(Server, "main"), tick) as pacs:
            pacs.search("STUDY", {})
        with silent.accept()[0] as caller:
            caller.settimeout(8)
            while caller.recv(1 << 16):  # It ends once IRMA has hung up.
                pass
    assert "Nothing listens" in fetch().error


def test_receiver_with_tls_takes_only_callers_with_a_trusted_certificate(
    transactional_db, configure, certificates, tmp_path
):
    def sent(*flags):
        command = [STORESCU, "-aet", "PACS", "-aec", "IRMA", *flags, *receiver.server_address, file]
        return subprocess.run(list(map(str, command)), capture_output=True).returncode == 0

    def refusal():
        receiver.beat()
        return overview()[0].refusal

    keys = {"port": 0, "callers": ["PACS@127.0.0.1"], "tls": True, **certificates.keys()}
    configure(table("receiver", **keys))
    (file := tmp_path / "1.dcm").write_bytes(dcm(1))
    trust = "+cf", certificates["ca.crt"]
    own = {
        n: ("+tls", certificates[f"{n}.key"], certificates[f"{n}.crt"])
        for n in ("pacs", "stranger")
    }
    with (
        listening(configured(Receiver)[0]) as receiver,
        socket.create_connection(receiver.server_address),  # A silent caller blocks nobody.
    ):
        for flags, reason in [
            ((), "does not use TLS"),
            (("+tla", *trust), "showed no certificate"),
            ((*own["stranger"], *trust), "not trusted"),
        ]:
            assert not sent(*flags)
            wait_until(lambda: reason in refusal(), 10)  # noqa: B023
        assert not Image.objects.exists()
        assert sent(*own["pacs"], *trust)
    assert Image.objects.count() == 1


def test_rejection_is_named_when_the_server_hangs_up_at_once(db, configure, peers, monkeypatch):
    send = ACSE.send_request

    def slowly(self):
        send(self)
        wait_until(lambda: not self.dul.is_alive() or self.dul.peek_next_pdu())
        time.sleep(0.05)

    monkeypatch.setattr(ACSE, "send_request", slowly)
    configure(table(**peers("orthanc get") | {"title": "OTHER"}))
    assert "another AE title" in diagnose(named(Server, "main")).lines[-1]
