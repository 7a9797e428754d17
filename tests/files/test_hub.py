"""Downloads, from a stand-in for the hub on loopback."""

import hashlib
import json
import os
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import huggingface_hub
import pytest
import torch
from safetensors.torch import load_file

from cwsxlnet import UserError, api
from cwsxlnet.files import hub
from cwsxlnet.preprocess.segmenters import install_segmenter, segmenter_kind
from tests.commands.test_import import save_bert
from tests.support import run

COMMIT = "0" * 40


@pytest.fixture
def point_at(monkeypatch, tmp_path):
    def point(port):
        endpoint, constants = f"http://127.0.0.1:{port}", huggingface_hub.constants
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, endpoint)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        # The machine may have a timeout for its own mirror, and a very long one overflows the HTTP library.
        monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", constants.DEFAULT_ETAG_TIMEOUT)
        monkeypatch.delenv("HF_HUB_ETAG_TIMEOUT", raising=False)
        monkeypatch.setenv("no_proxy", "127.0.0.1")

    return point


@pytest.fixture
def serve(point_at):
    """Serves a folder as every hub id. Returns the paths that were asked for."""
    servers = []

    def start(folder):
        asked = []

        class Hub(BaseHTTPRequestHandler):
            def do_HEAD(self):
                asked.append(self.path)
                listing = {"id": "a/b", "siblings": [{"rfilename": file.name} for file in folder.iterdir()]}
                is_listing = self.path.startswith("/api/")
                body = json.dumps(listing).encode() if is_listing else (folder / self.path.split("/")[-1]).read_bytes()
                self.send_response(200)
                self.send_header("Content-Length", str(len(body)))
                self.send_header("ETag", hashlib.sha256(body).hexdigest())
                self.send_header("X-Repo-Commit", COMMIT)
                self.end_headers()
                return body

            def do_GET(self):
                self.wfile.write(self.do_HEAD())

            def log_message(self, *_):
                pass

        servers.append(ThreadingHTTPServer(("127.0.0.1", 0), Hub))
        threading.Thread(target=servers[-1].serve_forever, daemon=True).start()
        point_at(servers[-1].server_port)
        return asked

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def test_a_segmenter_is_downloaded_once(serve, segmenter, tmp_path):
    asked = serve(segmenter)
    install_segmenter("LTP/legacy", tmp_path / "first")
    asked.clear()
    install_segmenter("LTP/legacy", tmp_path / "second")
    assert segmenter_kind(tmp_path / "second") == "LTP perceptron" and not asked


def test_a_download_that_stopped_early_is_not_taken_for_a_copy(serve, segmenter, tmp_path):
    serve(segmenter)
    huggingface_hub.hf_hub_download("LTP/legacy", "config.json")
    install_segmenter("LTP/legacy", tmp_path / "installed")
    assert (tmp_path / "installed" / "cws_model.bin").exists()


def test_pickled_weights_import_without_a_conversion_service_or_ltp(serve, corpus, tmp_path):
    source = tmp_path / "source"
    save_bert(source, corpus)
    torch.save(load_file(source / "model.safetensors"), source / "pytorch_model.bin")
    (source / "model.safetensors").rename(source / "tf_model.h5")
    asked, threads = serve(source), {thread.name for thread in threading.enumerate()}
    model = api.import_model("owner/bert", tmp_path / "model")
    assert model.facts["tokenizer"]["segmenter"] == "jieba"
    files = {file.name for file in source.iterdir()} - {"tf_model.h5"}
    assert {path.split("?")[0].split("/")[-1] for path in asked} == {"bert", *files}
    assert not any("conversion" in thread.name for thread in threading.enumerate() if thread.name not in threads)


def test_the_command_downloads_from_the_mirror_that_hf_endpoint_names(serve, corpus, tmp_path):
    save_bert(tmp_path / "source", corpus)
    asked, mirror = serve(tmp_path / "source"), huggingface_hub.constants.ENDPOINT
    variables = {"HF_ENDPOINT": mirror, "HF_HUB_CACHE": str(tmp_path / "cache"), "HF_HUB_OFFLINE": "0"}
    said = run("import", "owner/bert", "--out", tmp_path / "model", env=os.environ | variables).stderr
    assert asked and f"Downloading owner/bert from {mirror}" in said


def test_a_hub_that_never_answers_is_given_up_on(point_at, monkeypatch, tmp_path):
    monkeypatch.setattr(hub, "PATIENCE_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        point_at(silent.getsockname()[1])
        with pytest.raises(UserError, match=r"owner/bert could not be downloaded.*HF_ENDPOINT.*name its folder"):
            api.import_model("owner/bert", tmp_path / "model")
