import hashlib
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import onnx
import pytest
from huggingface_hub import constants
from safetensors.numpy import load, save

from features import encoder
from features.descriptors.encoder import encode
from features.distances import simd
from features.encoder import EncoderUnavailable, graph, weights
from features.encoder.compiled import Transformer
from features.encoder.layout import Layout
from features.encoder.registry import DEFAULT, ENCODERS, SMALL, Dinov2
from features.encoder.session import Encoder
from features.phantoms import REGIONS, phantom

PICTURE = np.random.default_rng(0).integers(0, 256, (90, 70), np.uint8)


def made_up_weights(width=64):
    """A safetensors file with DINOv2's names and random values."""
    shapes = {"embeddings.patch_embeddings.projection": (width, 3, 14, 14)}
    plain = {
        "embeddings.cls_token": (1, 1, width),
        "embeddings.position_embeddings": (1, 26, width),
    }
    for layer in (f"encoder.layer.{number}" for number in range(8)):
        shapes |= {f"{layer}.norm{number}": (width,) for number in (1, 2)}
        plain |= {f"{layer}.layer_scale{number}.lambda1": (width,) for number in (1, 2)}
        attention = "attention.query", "attention.key", "attention.value", "output.dense"
        for name in ("mlp.fc1", "mlp.fc2", *(f"attention.{part}" for part in attention)):
            shapes[f"{layer}.{name}"] = width, width
    for name, shape in shapes.items():
        plain |= {f"{name}.weight": shape, f"{name}.bias": (width,)}
    random = np.random.default_rng(0)
    return save({k: random.normal(0, 0.3, shape).astype(np.float32) for k, shape in plain.items()})


WEIGHTS = made_up_weights()
MADE_UP = replace(SMALL, sha256=hashlib.sha256(WEIGHTS).hexdigest())


@pytest.fixture
def hub(monkeypatch):
    """A local stand-in for the model hub, which serves the made-up weights."""

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            server.asked.append((self.path, self.headers["User-Agent"]))
            self.send_response(server.status)
            self.send_header("X-Repo-Commit", SMALL.revision)
            self.send_header("ETag", hashlib.sha256(server.body).hexdigest())
            self.send_header("Content-Length", str(len(server.body)))
            self.end_headers()

        def do_GET(self):
            server.downloads += 1
            self.do_HEAD()
            self.wfile.write(server.body)

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.status, server.body, server.downloads = 200, WEIGHTS, 0
        server.asked = []
        address = f"http://127.0.0.1:{server.server_port}/{{repo_id}}/{{revision}}/{{filename}}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", address)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(weights.cache_folder() / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setitem(ENCODERS, DEFAULT, Dinov2(MADE_UP))
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_weights_are_downloaded_once_with_progress(hub):
    assert not encoder.available()
    reports = []
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(encoder.fetch, [lambda *report: reports.append(report)] * 3))
    assert (hub.downloads, reports[-1]) == (1, (len(WEIGHTS), len(WEIGHTS)))
    assert encoder.available()
    assert encode(PICTURE).shape == (3, 3, 64)


def test_the_download_tells_nothing_and_writes_only_into_the_cache(hub, tmp_path):
    """In a new process, because the hub's client reads its settings when it is imported."""
    (home := tmp_path / "home").mkdir()
    environment = {
        "HOME": str(home),
        "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
        "IRMA_CACHE_DIR": os.environ["IRMA_CACHE_DIR"],
    }
    code = f"from features.encoder.weights import *; {MADE_UP!r}.obtain(None)"
    subprocess.run([sys.executable, "-c", code], env=environment, check=True)
    assert hub.downloads == 1
    assert list(home.iterdir()) == []
    for path, agent in hub.asked:
        assert path.endswith(weights.FILE)
        assert {part.split("/")[0] for part in agent.split("; ")} <= {"unknown", "hf_hub", "python"}


def test_encoding_never_downloads(hub):
    with pytest.raises(EncoderUnavailable, match="IRMA_ENCODER_DIR"):
        encode(PICTURE)
    assert hub.downloads == 0


def test_a_hub_out_of_order_gives_advice(hub):
    hub.status = 503
    with pytest.raises(EncoderUnavailable, match=r"could not be downloaded.*IRMA_ENCODER_DIR"):
        encoder.fetch()


def test_a_damaged_download_is_refused_and_replaced(hub):
    hub.body = WEIGHTS[:-1] + b"?"
    with pytest.raises(EncoderUnavailable, match="damaged"):
        encoder.fetch()
    assert not encoder.available()
    hub.body = WEIGHTS
    encoder.fetch()
    assert encoder.available()


def test_the_caller_can_cancel_a_download(hub):
    with pytest.raises(ZeroDivisionError):
        encoder.fetch(lambda done, total: done / 0)
    assert not encoder.available()


def test_a_named_folder_replaces_the_download(hub, monkeypatch, tmp_path):
    monkeypatch.setenv("IRMA_ENCODER_DIR", str(tmp_path))
    with pytest.raises(EncoderUnavailable, match=f"not in {tmp_path}"):
        encoder.fetch()
    (tmp_path / "model.safetensors").write_bytes(WEIGHTS)
    assert encoder.available()
    assert encode(PICTURE).any()
    assert hub.downloads == 0


def test_the_encoder_can_be_switched_off(own_encoder, monkeypatch):
    own_encoder()
    monkeypatch.setenv("IRMA_ENCODER", "off")
    assert not encoder.available()
    with pytest.raises(EncoderUnavailable, match="unset IRMA_ENCODER"):
        encoder.fetch()


@pytest.mark.parametrize("channels", [1, 3])
def test_an_own_model_may_give_a_map_tokens_or_a_vector(own_encoder, channels):
    found = {}
    for output in ("map", "tokens", "vector"):
        own_encoder(f"{output}.onnx", channels=channels, output=output)
        found[output] = encode(PICTURE)
    assert np.abs(found["map"] - found["tokens"]).max() <= 1
    assert found["vector"].shape == found["map"].shape == (3, 3, 32)
    assert (found["vector"] == found["vector"][0, 0]).all()


def test_other_weights_have_another_fingerprint_and_other_tokens(own_encoder):
    own_encoder("first.onnx")
    before = encoder.fingerprint(), encode(PICTURE).tolist()
    own_encoder("moved.onnx")
    assert encoder.fingerprint() == before[0]
    own_encoder("second.onnx", seed=1)
    assert encoder.fingerprint() != before[0]
    assert encode(PICTURE).tolist() != before[1]


def test_a_file_that_is_no_model_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("IRMA_ENCODER_ONNX", str(tmp_path / "notes.onnx"))
    assert not encoder.available()
    (tmp_path / "notes.onnx").write_text("no model")
    with pytest.raises(EncoderUnavailable, match=r"notes\.onnx cannot be used"):
        encoder.fetch()


def test_int8_follows_float32_and_cannot_saturate_16_bits():
    model = graph.dinov2(load(WEIGHTS))
    arrays = map(onnx.numpy_helper.to_array, onnx.load_from_string(model).graph.initializer)
    largest = max(np.abs(array).max() for array in arrays if array.dtype == np.int8)
    assert 2 * 255 * int(largest) < 2**15
    exact = Encoder(graph.dinov2(load(WEIGHTS), int8=False), 1)(PICTURE)
    np.testing.assert_allclose(Encoder(model, 1)(PICTURE), exact, atol=0.05)


on_x86 = pytest.mark.skipif(not simd.has("avx2"), reason="the encoder's kernels need AVX2")


def assembled(folder, tensors, layers=(2, 3)):
    (path := folder / "model.onnx").write_bytes(graph.dinov2(tensors, Layout(layers)))
    return path


@on_x86
@pytest.mark.parametrize(("width", "layers"), [(64, (1,)), (192, (2, 3))])
def test_the_kernels_follow_the_graph(tmp_path, width, layers):
    path = assembled(tmp_path, load(made_up_weights(width)), layers)
    exact = Encoder(graph.dinov2(load(made_up_weights(width)), Layout(layers), int8=False), 1)
    for picture in PICTURE, phantom("chest", 0).pixels, np.zeros((5, 5), np.uint8):
        ours, theirs = (Encoder(path, 2, assembled=own)(picture) for own in (True, False))
        assert np.abs(ours - theirs).mean() < np.abs(theirs - exact(picture)).mean()


@on_x86
@pytest.mark.parametrize("alike", [False, True])
def test_sums_in_16_bits_lose_nothing(tmp_path, alike):
    """Weights and values that are all alike make the largest sums, which do not fit."""
    tensors = load(WEIGHTS)
    if alike:
        tensors["encoder.layer.0.mlp.fc1.bias"] += 50
        tensors["encoder.layer.0.mlp.fc2.weight"] += 9
    transformer, found = Transformer(assembled(tmp_path, tensors), 1), []
    for narrow in True, False:
        transformer.model = transformer.model._replace(narrow=narrow)
        found.append(transformer(np.resize(PICTURE, (224, 224)) / np.float32(255)))
    assert np.array_equal(*found)


@on_x86
def test_passes_at_once_and_a_damaged_file_of_arrays_change_nothing(tmp_path):
    path = assembled(tmp_path, load(WEIGHTS))
    pictures = [np.roll(PICTURE, rows, axis=0) for rows in range(8)]
    expected = list(map(Encoder(path, 1, assembled=True), pictures))
    [kept] = tmp_path.glob("*.npz")
    for content in kept.read_bytes(), kept.read_bytes()[:9000], b"":
        kept.write_bytes(content)
        with ThreadPoolExecutor(4) as pool:
            assert np.array_equal(list(pool.map(Encoder(path, 2, True), pictures)), expected)


def test_another_processor_gets_onnxruntime(tmp_path, monkeypatch):
    monkeypatch.setattr(simd, "has", lambda feature: False)
    path = assembled(tmp_path, load(WEIGHTS))
    assert np.array_equal(Encoder(path, 1, assembled=True)(PICTURE), Encoder(path, 1)(PICTURE))


def test_asking_for_the_encoder_imports_no_runtime():
    code = "import sys, features.encoder as e; e.available(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"onnx", "onnxruntime", "huggingface_hub"} & set(modules)


def test_the_real_weights_tell_regions_apart_on_any_number_of_threads(no_encoder, monkeypatch):
    if not (no_encoder / weights.FILE).exists():
        pytest.skip("the encoder's weights have not been downloaded")
    monkeypatch.setenv("IRMA_ENCODER_DIR", str(no_encoder))
    pictures = [phantom(region, seed).pixels for region in REGIONS for seed in range(4)]
    tokens = np.array([encode(picture).ravel() for picture in pictures], float)
    second_nearest = np.square(tokens[:, None] - tokens).sum(axis=2).argsort(axis=1)[:, 1]
    assert (second_nearest // 4 == np.arange(24) // 4).mean() > 0.9
    one, three = (
        Encoder(ENCODERS[DEFAULT].model_file(), threads, assembled=True)(pictures[0])
        for threads in (1, 3)
    )
    assert (one == three).all()
    # The kernels are as near to float32 as onnxruntime is with the same 8-bit weights.
    exact = graph.dinov2(load((no_encoder / weights.FILE).read_bytes()), int8=False)
    plain, exact = (Encoder(m, 1)(pictures[0]) for m in (ENCODERS[DEFAULT].model_file(), exact))
    assert np.abs(one - exact).mean() < 1.1 * np.abs(plain - exact).mean()
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
