"""Pipes, and tables in memory."""

import gzip
import json
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pyarrow
import pytest

from cwsxlnet import UserError
from cwsxlnet.files.readers import ReadOptions
from cwsxlnet.files.readers.labelled import read_entries
from tests.files.test_tables import HEADER, ROWS, as_csv, as_xlsx, pairs, texts

TEXTS = [text for text, _ in ROWS]
RECORDS = [{"id": 7, "评论": text, "label": int(label)} for text, label in ROWS]


@contextmanager
def pipe():
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb"), os.fdopen(writing, "wb", buffering=0) as writer:
        yield f"/dev/fd/{reading}", writer


@pytest.mark.parametrize(
    ("header", "template"),
    [("", "{}\n"), ("", '{{"text": "{}"}}\n'), ("id,text\n", '7,"{}"\n'), ("text\tid\n", '"{}"\t7\r\n')],
)
def test_each_line_of_a_pipe_comes_before_the_next_is_written(header, template):
    with ThreadPoolExecutor(1) as pool, pipe() as (name, writer):
        entries = read_entries(name, ReadOptions())
        writer.write(header.encode())
        for text in ("很好,不错", "[笑]太吵", "还行"):
            answer = pool.submit(next, entries)
            writer.write(template.format(text).encode())
            assert answer.result(timeout=30).text == text


@pytest.mark.parametrize(
    "contents",
    [
        as_csv([HEADER, *ROWS]).encode("gb18030"),
        as_csv([HEADER, *ROWS], "\t").encode("utf-16"),
        gzip.compress(as_csv([HEADER, *ROWS]).encode()),
        json.dumps(RECORDS).encode(),
        as_xlsx([HEADER, *ROWS]),
    ],
    ids=["gb18030", "utf-16", "gzip", "array", "xlsx"],
)
@pytest.mark.parametrize(("read", "expected"), [(pairs, ROWS), (texts, TEXTS)])
def test_a_pipe_may_carry_what_a_file_does(contents, read, expected):
    with pipe() as (name, writer):
        writer.write(contents)
        writer.close()
        assert read(name) == expected


class Frame(list):
    """What we use of a pandas DataFrame."""

    columns = ("id", "评论", "label")

    def itertuples(self, index, name):
        return ((np.int64(7), record["评论"], np.float64(record["label"])) for record in self)


class Dataset(list):
    """What we use of a `datasets.Dataset`."""

    features = {"评论": SimpleNamespace(), "label": SimpleNamespace(names=["差评", "好评"])}  # noqa: RUF012


@pytest.mark.parametrize(
    "table",
    [
        ROWS,
        [HEADER, *ROWS],
        [row[::-1] for row in ROWS],
        np.array(ROWS),
        RECORDS,
        pyarrow.Table.from_pylist(RECORDS),
        pyarrow.Table.from_pylist(RECORDS).to_pydict(),
        Frame(RECORDS),
    ],
    ids=range(8),
)
def test_tables_in_memory(table):
    assert pairs(table) == ROWS
    assert [entry.text for entry in read_entries(table, ReadOptions())] == TEXTS


def test_a_list_of_texts_and_the_names_of_classes():
    assert [entry.text for entry in read_entries(["text", None, "a\tb"], ReadOptions())] == ["text", "", "a\tb"]
    assert pairs(Dataset(RECORDS)) == [(text, ["差评", "好评"][int(label)]) for text, label in ROWS]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ([], "is empty"),
        (TEXTS, "one column"),
        ([*ROWS, ("很好", float("nan"))], "row 7: the label is missing"),
        ([*ROWS, ("很好", 1, 2)], "row 7: it has 3 values"),
        ({"train": Dataset(RECORDS)}, r"several tables \(train\)"),
    ],
    ids=range(5),
)
def test_tables_in_memory_are_checked(table, message):
    with pytest.raises(UserError, match=message):
        pairs(table)
