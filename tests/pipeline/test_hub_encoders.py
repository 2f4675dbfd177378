"""Checkpoints that are named by their repository, and a collection's choice of one."""

import hashlib
import io
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
from django.core.management import CommandError, call_command
from django.urls import reverse
from huggingface_hub import constants
from safetensors.numpy import load, save

from features import encoder
from features.encoder.session import load as session
from features.encoder.weights import FILE, cache_folder
from features.findings.network import encoder_of
from retrieval.archive.findings import Statement, set_findings
from retrieval.jobs.models import Job
from retrieval.jobs.runner import run_now
from retrieval.pipeline.experiments import current_default, wanted_default
from retrieval.pipeline.findings import models_of
from retrieval.pipeline.jobs import submit_chosen_downloads
from retrieval.pipeline.prune import prune
from retrieval.pipeline.readings import plan_for
from tests.archive_fixtures import fill, prepared
from tests.encoders import forget_the_encoder, write_encoder
from tests.features.encoder.test_encoder import PICTURE, WEIGHTS

NAME = "clinic/chest"
CONFIG = {"model_type": "dinov2", "hidden_size": 64, "num_attention_heads": 1}


@pytest.fixture(autouse=True)
def hub(monkeypatch, tmp_path):
    """A local stand-in for the hub. Gives its files by repository and name."""
    for name in ("IRMA_ENCODER", "IRMA_ENCODER_DIR", "IRMA_ENCODER_ONNX"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("IRMA_CACHE_DIR", str(tmp_path / "cache"))
    files = {NAME: {FILE: WEIGHTS, "config.json": json.dumps(CONFIG).encode()}}

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            _, owner, model, _, name = self.path.split("/")
            repository = files.get(f"{owner}/{model}", {})
            body = repository.get(name, b"")
            self.send_response(200 if body else 404)
            if not body:
                self.send_header("X-Error-Code", "EntryNotFound" if repository else "RepoNotFound")
            self.send_header("X-Repo-Commit", hashlib.sha1(repr(repository).encode()).hexdigest())
            self.send_header("ETag", hashlib.sha256(body).hexdigest())
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        address = f"http://127.0.0.1:{server.server_port}/{{repo_id}}/{{revision}}/{{filename}}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", address)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        forget_the_encoder()
        yield files
        server.shutdown()
    forget_the_encoder()


def changed(change):
    return save(change(load(WEIGHTS)))


OTHER_WEIGHTS = changed(lambda tensors: {name: -t for name, t in tensors.items()})


def downloaded():
    return list(cache_folder().rglob(FILE))


def test_the_first_download_is_pinned(hub):
    encoder.fetch(encoder=NAME)
    first = encoder.fingerprint(NAME)
    hub[NAME][FILE] = OTHER_WEIGHTS
    encoder.fetch(encoder=NAME)
    assert encoder.fingerprint(NAME) == first
    for path in [*downloaded(), *cache_folder().glob("*.onnx")]:
        path.unlink()
    with pytest.raises(encoder.EncoderUnavailable, match="damaged or is not clinic/chest"):
        encoder.fetch(encoder=NAME)


def test_a_checkpoint_is_normalised_as_it_was_trained(hub):
    def tokens(name, mean, picture):
        settings = json.dumps({"image_mean": [mean] * 3, "image_std": [0.25] * 3}).encode()
        hub[name] = hub[NAME] | {"preprocessor_config.json": settings}
        encoder.fetch(encoder=name)
        return session(name)(picture).ravel()

    dark = np.random.default_rng(0).integers(0, 200, (224, 224), np.uint8)
    plain = tokens("a/model", 0.3, dark)
    assert np.corrcoef(plain, tokens("b/model", 0.5, dark + 51))[0, 1] > 0.999
    assert np.corrcoef(plain, tokens("b/model", 0.5, dark))[0, 1] < 0.99


def test_a_classifier_in_half_precision_gives_its_encoder(hub):
    half = changed(lambda tensors: {f"dinov2.{n}": t.astype("f2") for n, t in tensors.items()})
    hub["clinic/half"] = hub[NAME] | {FILE: half}
    for name in hub:
        encoder.fetch(encoder=name)
    assert np.corrcoef([session(name)(PICTURE).ravel() for name in hub])[0, 1] > 0.99


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        ({"config.json": b'{"model_type": "vit"}'}, "layout: its model type is vit"),
        ({"config.json": b'{"model_type": "dinov2", "use_swiglu_ffn": true}'}, "use_swiglu_ffn"),
        ({"config.json": b'{"model_type": "dinov2", "hidden_size": "x"}'}, "cannot be read"),
        ({"config.json": b'{"model_type": "dinov2", "hidden_size": 384}'}, "32 channels"),
        ({"config.json": b"[1"}, "cannot be read"),
        ({"preprocessor_config.json": b'{"image_std": 0}'}, "normalisation"),
        ({FILE: b"", "pytorch_model.bin": b"pickle"}, "has no model.safetensors"),
        ({FILE: b"no tensors"}, "tensors cannot be read"),
        ({FILE: save({"fc.weight": np.zeros(3)})}, "has no tensor"),
        ({FILE: changed(lambda t: t | {"embeddings.cls_token": np.zeros(3)})}, "does not fit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_another_layout_is_refused_and_leaves_no_weights(hub, files, reason):
    hub[NAME] |= files
    with pytest.raises(encoder.EncoderUnavailable, match=reason):
        encoder.fetch(encoder=NAME)
    assert not encoder.available(NAME)
    assert not downloaded()


@pytest.mark.parametrize("name", ["../up", "a/../b", "/a/b", "https://host/a", "no/such"])
def test_a_name_that_is_no_model_is_refused(name):
    with pytest.raises(encoder.EncoderUnavailable, match=r"no (encoder|model) named"):
        encoder.fetch(encoder=name)


def test_a_named_folder_replaces_the_hub(hub, monkeypatch, tmp_path):
    monkeypatch.setenv("IRMA_ENCODER_DIR", str(tmp_path))
    with pytest.raises(encoder.EncoderUnavailable, match=r"config\.json"):
        encoder.fetch(encoder=NAME)
    (tmp_path / NAME).mkdir(parents=True)
    for name, content in hub.pop(NAME).items():
        (tmp_path / NAME / name).write_bytes(content)
    encoder.fetch(encoder=NAME)
    assert session(NAME)(PICTURE).shape == (16, 16, 64)


def choose(client, collection, name, **fields):
    form = {"name": collection.name, "open": True, "modalities": "[]", "encoder": name} | fields
    response = client.post(f"/admin/archive/collection/{collection.pk}/change/", form)
    collection.refresh_from_db()
    return response


def test_an_admin_chooses_it_and_the_earlier_search_serves_meanwhile(empty, as_user, admin):
    images, client = fill(empty, range(3), ["chest", "skull"]), as_user(admin)
    choose(client, empty, NAME)
    prepared(empty, "icons")
    assert not downloaded()
    assert run_now(Job.objects.get(handler="download-encoder")).state == Job.State.DONE
    assert current_default(empty).name == "icons"
    run_now(Job.objects.get(title=f"Preparing best@{NAME}"))
    assert encoder_of(current_default(empty).plan) == encoder_of(plan_for(empty)) == NAME
    assert client.get(f"/?image={images[0].pk}", follow=True).status_code == 200
    prune()
    assert current_default(empty).name == f"best@{NAME}"


def test_the_first_releases_best_serves_until_todays_is_prepared(empty, monkeypatch, tmp_path):
    monkeypatch.setenv("IRMA_ENCODER_ONNX", str(write_encoder(tmp_path / "own.onnx")))
    fill(empty, range(3), ["chest", "skull"])
    prepared(empty, "embedding")
    assert current_default(empty).name == "embedding"
    prepared(empty, "best")
    assert current_default(empty).name == "best"


def test_the_admin_site_refuses_what_would_not_serve(hub, empty, as_user, admin):
    client = as_user(admin)
    assert b"would not use" in choose(client, empty, NAME, default_experiment="icons").content
    hub[NAME]["config.json"] = b'{"model_type": "resnet"}'
    assert b"its model type is resnet" in choose(client, empty, NAME).content
    assert (empty.encoder, Job.objects.count()) == ("", 0)


def test_a_developer_who_names_one_starts_no_download(empty, as_user, developer):
    fill(empty, range(2), ["chest"])
    client = as_user(developer)
    assert choose(client, empty, NAME).status_code in (302, 403)
    for asked in {"experiment": f"best@{NAME}"}, {"experiment": "best", "set": f"encoder={NAME}"}:
        answer = client.post(reverse("api-run-list"), asked)
        assert (answer.status_code, b"not been downloaded" in answer.content) == (400, True)
    submit_chosen_downloads()
    assert not Job.objects.exists()
    assert not (cache_folder() / NAME).exists()


def test_the_command_moves_search_and_findings_to_it(hub, empty):
    def command(name):
        call_command("download_encoder", name, "--collection", empty.name, stdout=io.StringIO())
        empty.refresh_from_db()

    empty.default_experiment = ""
    empty.save()
    images = fill(empty, range(3), ["chest", "skull"])
    set_findings(empty, {image.pk: [Statement("plate", image.pk % 2)] for image in images})
    hub["clinic/other"] = hub[NAME] | {FILE: OTHER_WEIGHTS}
    contexts = set()
    for name in hub:
        command(name)
        assert current_default(empty).name == f"best@{name}"
        contexts.add(models_of(empty).context)
    assert len(contexts) == 2
    with pytest.raises(CommandError, match="no model named"):
        command("no/such")
    assert wanted_default(empty).name == "best@clinic/other"
