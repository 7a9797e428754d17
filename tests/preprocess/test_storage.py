"""Inputs and shards in S3: moto's server on loopback, which here fails every fortieth request.

Like many S3-compatible stores, it also rejects the checksums that botocore adds unasked.
"""

import itertools
import lzma
import threading

import pytest
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server

from cwsxlnet.files.folders import checksums
from cwsxlnet.files.storage import locate
from tests.support import SMALL, losses, run


@pytest.fixture
def bucket(monkeypatch):
    moto, requests = DomainDispatcherApplication(lambda _: create_backend_app("s3")), itertools.count(1)

    def unreliable(environment, respond):
        if any("CHECKSUM" in header or "TRAILER" in header for header in environment):
            respond("400 Bad Request", [("Connection", "close")])
            return [b"<Error><Code>InvalidArgument</Code></Error>"]
        if next(requests) % 40:
            return moto(environment, respond)
        respond("503 Slow Down", [("Connection", "close")])
        return [b"<Error><Code>SlowDown</Code></Error>"]

    server = make_server("127.0.0.1", 0, unreliable, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.port}")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY":
        monkeypatch.setenv(name, "test")
    locate("s3://ours").fs.mkdir("ours")
    yield "s3://ours"
    server.shutdown()


def test_from_s3_to_s3_to_a_model(cli, refusal, bucket, corpus, segmenter, tmp_path):
    (tmp_path / "corpus").mkdir()
    for name, contents in ("a.txt", corpus.read_bytes() * 5), ("b.txt.xz", lzma.compress("新的一行。".encode())):
        (tmp_path / "corpus" / name).write_bytes(contents)
        locate(f"{bucket}/corpus/{name}").write_bytes(contents)
    options = ["--segmenter", segmenter, "--workers", 1, "preprocess.shard_characters=50000"]
    run("preprocess", f"{bucket}/corpus/*", "--out", f"{bucket}/shards", *options)
    run("preprocess", tmp_path / "corpus", "--out", tmp_path / "shards", *options)
    assert (tmp_path / "shards" / "train-00000-00000-00000.tar").exists()  # the large file was read in spans
    assert checksums(locate(f"{bucket}/shards")) == checksums(tmp_path / "shards")

    for name, shards in ("far", f"{bucket}/shards"), ("near", tmp_path / "shards"):
        run("pretrain", "--data", shards, "--out", tmp_path / name, *SMALL, "train.steps=3")
    assert losses(tmp_path / "far") == losses(tmp_path / "near")

    assert "Delete it first" in refusal("preprocess", corpus, "--out", f"{bucket}/shards", "--overwrite")
    assert "is not a shard set" in refusal("preprocess", corpus, "--out", f"{bucket}/corpus")
    assert "does not exist" in refusal("preprocess", f"{bucket}/missing", "--out", tmp_path / "out")
    locate(f"{bucket}/half/work/job").write_text("0")
    assert "unfinished" in refusal("inspect", f"{bucket}/half")
