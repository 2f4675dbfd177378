"""The HTTP server, over real sockets, in front of the real middleware."""

import json
import random
import re
import resource
import socket
import subprocess
import sys
import threading
import time
import zlib
from contextlib import ExitStack, closing
from http.client import HTTPConnection, HTTPResponse
from pathlib import Path

import pytest
from django.core.handlers.wsgi import WSGIHandler
from django.db import connection
from django.http import JsonResponse, StreamingHttpResponse
from django.urls import path
from rest_framework.decorators import api_view

from features import deadline
from irma_web import server, urls
from retrieval.accounts.models import Token
from tests.server import wait_until

pytestmark = [pytest.mark.django_db(transaction=True), pytest.mark.urls(__name__)]
busy, release = [], threading.Event()


@api_view(["GET", "POST"])
def echo(request):
    body = request.stream.read() if request.stream else b""
    user = request.headers.get("X-Remote-User")
    return JsonResponse({"size": len(body), "checksum": zlib.crc32(body), "user": user})


@api_view()
def hold(request):
    busy.append(True)
    return JsonResponse({"released": release.wait(60)})


@api_view()
def download(request):
    def rows():
        for number in range(100_000):
            deadline.check()
            yield b"%9d\n" % number

    return StreamingHttpResponse(rows())


urlpatterns = [
    *(
        path(f"api/{name}/", view)
        for name, view in {"echo": echo, "hold": hold, "download": download}.items()
    ),
    *urls.urlpatterns,
]
handler403 = urls.handler403


@pytest.fixture(scope="module")
def address():
    def application(environ, start_response):
        try:
            return django(environ, start_response)
        finally:
            connection.close()

    django, listener = WSGIHandler(), socket.create_server(("127.0.0.1", 0))
    web = server.web_server(application, listener)
    thread = threading.Thread(target=web.run, args=[[listener]])
    thread.start()
    yield listener.getsockname()
    web.should_exit = True
    thread.join()


def token(user):
    return {"Authorization": f"Token {Token.objects.issue(user, user.role)}"}


def begin(address, line, headers, body=b""):
    """A socket on which a request's headers, and perhaps a part of its body, have been sent."""
    client = socket.create_connection(address, 60)
    fields = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    client.sendall(f"{line}\r\n{fields}\r\n".encode() + body)
    return client


def status(client):
    with client, HTTPResponse(client) as response:
        response.begin()
        return response.status


def ask(address, *request, **options):
    with closing(HTTPConnection(*address, timeout=60)) as client:
        client.request(*request, **options)
        response = client.getresponse()
        return response.status, response.read()


def announce(address, url, size, headers):
    fields = {"Host": "localhost", "Content-Length": size, **headers}
    return begin(address, f"POST {url} HTTP/1.1", fields)


def test_large_request_is_refused_on_its_headers(address, radiologist, admin):
    cases = [
        ("/api/v1/queries/", 300 * 10**6, {}, 401),
        ("/api/v1/queries/", 10**6, {"Authorization": "Token wrong"}, 401),
        ("/login/", 10**6, {}, 302),
        ("/nowhere/", 10**6, {}, 404),
        ("/api/v1/imports/", 10**6, token(radiologist), 403),
        ("/api/v1/queries/", 300 * 10**6, token(radiologist), 413),
        ("/api/v1/imports/", 2**40, token(admin), 413),
    ]
    assert [status(announce(address, *case[:3])) for case in cases] == [case[3] for case in cases]


def test_body_arrives_whole_with_a_length_or_in_chunks(address, radiologist, settings):
    def post(body, headers):
        code, answer = ask(address, "POST", "/api/echo/", body, headers)
        return code, json.loads(answer).get("size")

    headers, size = token(radiologist), 3 * 2**20
    assert post(bytes(size), headers) == post([bytes(2**20)] * 3, headers) == (200, size)
    assert post([bytes(2**20)] * 3, {}) == (401, None)
    settings.IRMA_MAX_UPLOAD_BYTES = 2**20
    assert post([bytes(2**20)] * 3, headers) == (413, None)


@pytest.mark.parametrize("held_back", [0, 1, 2, 2**20])
def test_large_body_ends_at_its_length_and_so_does_its_connection(address, radiologist, held_back):
    body = random.Random(0).randbytes(3 * 2**20 + 1)
    following, cut = b"GET /livez HTTP/1.1\r\nHost: localhost\r\n\r\n", len(body) - held_back
    with announce(address, "/api/echo/", len(body), token(radiologist)) as client:
        client.sendall(body[:cut])
        client.sendall(body[cut:] + following)
        with client.makefile("rb") as answers:
            head, answer = answers.read().split(b"\r\n\r\n")
    assert b"connection: close" in head
    assert json.loads(answer) == {"size": len(body), "checksum": zlib.crc32(body), "user": None}


def test_large_body_may_be_slow_but_not_stop(address, radiologist, monkeypatch):
    monkeypatch.setattr(server, "PATIENCE_SECONDS", 3)
    with announce(address, "/api/echo/", 2**23, token(radiologist)) as stalled:
        stalled.sendall(bytes(2**22))
        client = announce(address, "/api/echo/", 2**23, token(radiologist))
        for _ in range(128):  # Longer than the patience in all, and far shorter at a stretch.
            client.sendall(bytes(2**16))
            time.sleep(0.03)
        assert status(client) == 200
        assert stalled.recv(1) == b""


def test_abandoned_upload_gives_its_memory_back(address, radiologist, caplog):
    for _ in range(3):
        with announce(
            address, "/api/echo/", server.MEMORY_BYTES // 2, token(radiologist)
        ) as client:
            client.sendall(bytes(2**24))
    wait_until(lambda: not server.Connection.by_ends)
    with announce(address, "/api/echo/", 2**22, token(radiologist)) as client:
        client.sendall(bytes(2**22))
        assert b"connection: close" in client.recv(999)  # A body in a file would keep it open.
    assert not caplog.records


def test_bodies_beyond_the_memory_for_them_wait_in_files(address, radiologist):
    headers = token(radiologist) | {"Expect": "100-continue"}
    with announce(address, "/api/echo/", server.MEMORY_BYTES, headers) as first:
        assert first.recv(99).startswith(b"HTTP/1.1 100")  # It has taken all the memory by now.
        answer = ask(address, "POST", "/api/echo/", bytes(2**20), token(radiologist))[1]
    assert json.loads(answer)["size"] == 2**20


def test_abandoned_downloads_give_their_threads_back(address, radiologist, monkeypatch):
    monkeypatch.setattr(server, "PIECE_BYTES", 2**16)
    monkeypatch.setattr(server, "WAITING_PIECES", 1)
    headers = token(radiologist) | {"Host": "localhost"}
    for _ in range(server.THREADS):
        with begin(address, "GET /api/download/ HTTP/1.1", headers) as client:
            assert client.recv(12) == b"HTTP/1.1 200"
    assert ask(address, "GET", "/api/echo/", headers=headers)[0] == 200


def test_underscores_cannot_forge_a_proxys_header(address, radiologist):
    headers = token(radiologist) | {"X_Remote_User": "admin"}
    assert json.loads(ask(address, "GET", "/api/echo/", headers=headers)[1])["user"] is None


def test_idle_and_half_sent_requests_hold_up_nobody(address, radiologist):
    headers = token(radiologist)
    assert resource.getrlimit(resource.RLIMIT_NOFILE)[0] > 2048
    with ExitStack() as held:
        for number in range(1000):
            idle = held.enter_context(socket.create_connection(address))
            idle.sendall(b"GET / HTTP/1.1\r\nHo" if number % 2 else b"")
        for _ in range(2 * server.THREADS):
            held.enter_context(announce(address, "/login/", 99, {}))
            held.enter_context(announce(address, "/api/echo/", 10**6, headers))
        assert ask(address, "GET", "/api/echo/", headers=headers)[0] == 200


def test_silent_clients_are_dropped(address, monkeypatch):
    monkeypatch.setattr(server, "PATIENCE_SECONDS", 0.5)
    with socket.create_connection(address, 60) as idle, announce(address, "/login/", 9, {}) as half:
        assert idle.recv(1) == half.recv(1) == b""


def test_livez_answers_while_every_thread_is_busy(address, radiologist):
    headers = token(radiologist) | {"Host": "localhost"}
    held = [begin(address, "GET /api/hold/ HTTP/1.1", headers) for _ in range(server.THREADS)]
    try:
        wait_until(lambda: len(busy) == server.THREADS)
        assert ask(address, "GET", "/livez") == (200, b"ok\n")
    finally:
        release.set()
    assert set(map(status, held)) == {200}


@pytest.mark.parametrize("version", ["1.0", "1.1"])
@pytest.mark.parametrize("headers", [{}, {"Host": "192.0.2.7:8000"}])
def test_probes_need_no_known_host(address, version, headers, monkeypatch):
    monkeypatch.setattr("irma_web.readiness.warm.is_set", lambda: True)
    for probe in ("livez", "healthz", "readyz"):
        assert status(begin(address, f"GET /{probe} HTTP/{version}", headers)) == 200
    assert status(begin(address, f"GET /login/ HTTP/{version}", {"Host": "192.0.2.7"})) == 400


def test_download_outlasts_the_deadline(address, radiologist, settings):
    settings.IRMA_REQUEST_SECONDS = 0
    body = ask(address, "GET", "/api/download/", headers=token(radiologist))[1]
    assert list(map(int, body.split())) == list(range(100_000))


@pytest.mark.parametrize("file", ["Dockerfile", "compose.yaml"])
def test_containers_health_check_ignores_a_proxy(address, file, monkeypatch):
    [code] = re.findall(r'"(import http[^"]+)"', (Path(__file__).parents[2] / file).read_text())
    command = [sys.executable, "-c", code.replace(":8000", f":{address[1]}")]
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        environment = {"http_proxy": f"http://127.0.0.1:{closed.getsockname()[1]}"}
        for warm, exit_status in (lambda: False, 1), (lambda: True, 0):
            monkeypatch.setattr("irma_web.readiness.warm.is_set", warm)
            assert subprocess.run(command, env=environment).returncode == exit_status
