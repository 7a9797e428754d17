"""Every corpus format gives clean running text, and a broken file a quick refusal."""

import json
import tracemalloc
from xml.sax.saxutils import escape

import fsspec
import pyarrow
import pyarrow.parquet
import pytest

from cwsxlnet import UserError
from cwsxlnet.files.readers import MAX_RECORD_CHARACTERS, ReadOptions, Unreadable
from cwsxlnet.files.readers.corpus import Document, Dropped, cut_into_spans, read_corpus
from cwsxlnet.files.readers.lines import find_files, span_bytes
from cwsxlnet.files.readers.wikitext import strip_markup
from cwsxlnet.preprocess.cleaning import clean
from tests.files.test_tables import as_csv, save

DOCUMENTS = ["河流\n河水从山上流下, A&B <3。", "山\n山很高。"]


def read(path, layout="auto", **options):
    records = read_corpus(path, ReadOptions(**options), layout)
    return [clean(strip_markup(r.text) if r.wikitext else r.text) if isinstance(r, Document) else r for r in records]


def page(text, namespace=0, extra=""):
    return f"<page>\n<ns>{namespace}</ns>{extra}<revision><text>{escape(text)}</text></revision>\n</page>\n"


def dump(*pages):
    return (
        '<mediawiki xmlns="http://www.mediawiki.org/xml/export-0.10/">\n<siteinfo/>\n'
        + "".join(pages)
        + "</mediawiki>\n"
    )


FORMATS = {
    "blocks.txt": "\n\n".join(DOCUMENTS),
    "a.jsonl": "".join(json.dumps({"title": "题目", "text": text}) + "\n" for text in DOCUMENTS),
    "wiki_00": "".join(json.dumps({"id": "1", "text": text}) + "\n" for text in DOCUMENTS),
    "wiki_01": "".join(f'<doc id="1" url="u" title="T">\n{text}\n</doc>\n' for text in DOCUMENTS),
    "news.dat": "".join(
        "<doc>\n<url>u</url>\n<contenttitle>{}</contenttitle>\n<content>{}</content>\n</doc>\n".format(
            *text.split("\n")
        )
        for text in DOCUMENTS
    ),
    "a.csv": as_csv([("id", "正文"), *enumerate(DOCUMENTS)]),
    "dump.xml": dump(*map(page, DOCUMENTS)),
}


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize(
    ("suffix", "encoding", "newline"),
    [
        ("", "utf-8", "\n"),
        (".gz", "gb18030", "\n"),
        (".bz2", "utf-8-sig", "\r\n"),
        (".xz", "utf-16", "\n"),
        (".zst", "utf-8", "\n"),
    ],
)
def test_formats(tmp_path, name, suffix, encoding, newline):
    with fsspec.open(tmp_path / f"{name}{suffix}", "wb", compression="infer") as file:
        file.write(FORMATS[name].replace("\n", newline).encode(encoding))
    assert read(tmp_path / f"{name}{suffix}") == DOCUMENTS


def test_what_extractors_leave_behind_is_removed(tmp_path):
    record = {"id": "1", "url": "u", "title": "河", "text": "河（，）是<poem>-{zh-hant:體;zh-hans:体}-</poem>"}
    assert read(save(tmp_path, "wiki_00", json.dumps(record))) == ["河是体"]
    assert read(save(tmp_path, "a.jsonl", json.dumps({"text": record["text"]}))) == [record["text"]]
    assert read(save(tmp_path, "a.dat", "<doc><contenttitle>河</contenttitle><content></content></doc>")) == [""]


def test_parquet_with_a_named_column(tmp_path):
    pyarrow.parquet.write_table(pyarrow.table({"摘要": ["甲", "乙"], "全文": DOCUMENTS}), tmp_path / "a.parquet")
    assert read(tmp_path / "a.parquet", text_columns=("全文",)) == DOCUMENTS


def test_a_stray_blank_line_does_not_join_documents(tmp_path):
    lines = [f"第{number}篇。" for number in range(200)]
    path = save(tmp_path, "a.txt", "\n".join([*lines[:70], "", *lines[70:], "", ""]))
    assert read(path) == lines
    assert len(read(path, "blocks")) == 2
    assert len(read(save(tmp_path, "b.txt", FORMATS["blocks.txt"]), "lines")) == 4


def test_folders_and_globs_keep_their_order(tmp_path):
    b, a, c = (save(tmp_path, name, "好") for name in ("x/b.txt", "x/a/1.txt", "c[1].txt"))
    save(tmp_path, "x/.git/HEAD", "no"), save(tmp_path, "x/_SUCCESS", "")
    assert find_files([str(c), str(tmp_path / "x"), str(tmp_path / "**" / "*.txt")]) == [c, a, b]


def test_a_dump_drops_what_is_not_an_article(tmp_path):
    pages = (
        page("讨论", 1),
        page("x", extra='<redirect title="山"/>'),
        page("#重定向 [[山]]"),
        "<page>&oops;</page>",
        page("山。"),
    )
    found = read(save(tmp_path, "a.xml", dump(*pages)))
    assert found[:3] == [Dropped("not an article"), Dropped("redirect"), Dropped("redirect")]
    assert isinstance(found[3], Unreadable) and found[4] == "山。"


@pytest.mark.parametrize(
    ("wikitext", "text"),
    [
        ("{{信息框\n|名=甲\n}}\n'''河流'''是[[水|水体]]和[[沙]]<ref name=a>书</ref>。<!-- 注 -->", "河流是水体和沙。"),
        ("[[File:a.jpg|thumb|图[[说]]]]山[[Category:地理]][[en:Hill]]", "山"),
        ("河（{{lang-en|river}}）与湖（{{未知|x}}）", "河（river）与湖"),
        ("他主演了[[CSI:犯罪现场]]。", "他主演了CSI:犯罪现场。"),
        (
            "== 外部形态 ==\n甲\n== 参考系 ==\n乙\n== 注释与参考资料 ==\n丙\n== 外部連結 ==\n丁",
            "外部形态\n甲\n参考系\n乙",
        ),
        ("-{zh-tw:資訊;zh-cn:信息;}-和-{干}-", "信息和干"),
        ("前\n:{|\n| 甲<br>\n{|\n|内\n|}\n乙 || 丙\n|}\n后", "前\n后"),
        ('前\n{| class="wikitable"\n|-\n| 格 || 子\n|}\n后', "前\n后"),
        (
            "== 历史 ==\n* 甲\n# 乙[http://a.cn 网站]\n== 参考文献 ==\n=== 书 ===\n丙\n== 现状 ==\n丁",
            "历史\n甲\n乙网站\n现状\n丁",
        ),
    ],
)
def test_markup_is_removed(wikitext, text):
    assert strip_markup(wikitext) == text


def test_a_bad_line_is_reported_with_its_number(tmp_path):
    path = save(tmp_path, "a.txt", "好。\n".encode() * 50_000 + b"\xff\xfe\xff\n" + "完。".encode())
    *_, bad, last = read(path)
    assert (bad.file, bad.line, last) == (str(path), 50_001, "完。")


@pytest.mark.parametrize("suffix", [".gz", ".bz2", ".xz", ".zst"])
def test_a_truncated_archive_is_refused(tmp_path, suffix):
    path = tmp_path / f"a.txt{suffix}"
    with fsspec.open(path, "wt", encoding="utf-8", compression="infer") as file:
        file.writelines(f"第{number**3}篇。\n" for number in range(30_000))
    path.write_bytes(path.read_bytes()[:-999])
    with pytest.raises(UserError, match="cut short"):
        read(path)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (dump(page("山"))[:-14], "without </mediawiki>"),
        (FORMATS["news.dat"][:-20], "without </doc>"),
        (
            '<?xml version="1.0"?>\n<!DOCTYPE a [<!ENTITY b "ccc"><!ENTITY d "&b;&b;">]>' + dump("<page>&d;</page>"),
            "document type",
        ),
        ("<rss><item>山</item></rss>", "is not a MediaWiki dump"),
    ],
)
def test_broken_xml_is_refused(tmp_path, contents, message):
    with pytest.raises(UserError, match=message):
        read(save(tmp_path, "a.xml", contents))


@pytest.mark.parametrize(
    ("start", "line", "message"),
    [
        (b"", b"a", "longer than the limit"),
        (b"", b"a" * 999 + b"\n", "unpacks to over"),
        (b"<doc>", b"a" * 999 + b"\n", "longer than"),
    ],
    ids=["one line", "many lines", "one element"],
)
def test_a_decompression_bomb_is_refused_without_being_held(tmp_path, start, line, message):
    with fsspec.open(tmp_path / "a.zst", "wb", compression="infer") as file:
        file.write(start)
        for _ in range(1000):
            file.write(line * (10**6 // len(line)))
    tracemalloc.start()
    try:
        with pytest.raises(UserError, match=message):
            for _ in read_corpus(tmp_path / "a.zst", ReadOptions()):
                pass
        assert tracemalloc.get_traced_memory()[1] < 50 * MAX_RECORD_CHARACTERS
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "gb18030"])
@pytest.mark.parametrize("template", ["第{}行，房间很干净。", '{{"id": 1, "text": "第{}行，服务很周到。"}}'])
@pytest.mark.parametrize("size", [7, 40, 41, 333])
def test_the_spans_of_a_file_add_up_to_it(tmp_path, encoding, template, size):
    lines = [template.format("很" * (number % 9)) + "\r\n"[number % 2 :] for number in range(40)]
    (path := tmp_path / "big").write_bytes(
        "".join(lines[:30]).encode(encoding)
        + b"\xff\n"
        + "".join(lines[30:]).strip().encode(encoding.removesuffix("-sig"))
    )
    options, found, line = ReadOptions(encoding), [], 1
    for span in cut_into_spans(path, options, "auto", size):
        found += read_corpus(path, options, span=span._replace(first_line=line))
        line += len(span_bytes(path, span).splitlines())
    assert found == list(read_corpus(path, options)) and len(found) == 41 and found[30].line == 31


@pytest.mark.parametrize(
    "contents", ["很好\n".encode("utf-16") * 50, "很好\r".encode() * 50, "很\n好\n\n".encode() * 50]
)
def test_a_file_whose_documents_a_span_might_cut_has_none(tmp_path, contents):
    (tmp_path / "big.txt").write_bytes(contents)
    assert cut_into_spans(tmp_path / "big.txt", ReadOptions(), "auto", 20) == []
