"""Other files of the kinds in tests/cases, and the prose that must not be mistaken for them."""

import json

import pytest

from cwsxlnet import UserError
from cwsxlnet.files.readers import MAX_RECORD_CHARACTERS, ReadOptions
from cwsxlnet.files.readers.corpus import announce
from cwsxlnet.files.readers.labelled import Example, read_labelled
from cwsxlnet.preprocess.exclusion import excluded_keys, is_excluded
from cwsxlnet.sentiment.scoring.seen import text_hashes, was_seen
from cwsxlnet.sentiment.serving.labels import Labels
from cwsxlnet.sentiment.training.datasets import read_dataset
from tests.files.test_cases import ALL, TWELVE
from tests.files.test_corpus import read
from tests.files.test_tables import as_csv, pairs, save, texts

WITH_COMMAS = [text.replace("，", ",") for text in TWELVE]


def filled_in(template, sentences=TWELVE, labels=("1", "0")):
    rows = enumerate(sentences)
    return "".join(template.format(text=text, label=labels[n % 2], n=n + 101) + "\n" for n, text in rows)


@pytest.mark.parametrize("sentences", [TWELVE, WITH_COMMAS], ids=["，", ","])
@pytest.mark.parametrize("name", ["a.txt", "a.csv"])
@pytest.mark.parametrize(
    ("header", "template", "labels"),
    [
        ("", "{label}\t{text}", ("体育", "财经")),
        ("", "{n}\t{text}\t{label}", ("1", "0")),
        ("", "{label},{text}", ("pos", "neg")),
        ("", "{text},{label}", ("正面", "负面")),
        ("", "{n},{label},{text}", ("1", "-1")),
        ("", "{label} {text}", ("1", "0")),
        ("", "{text}|||{label}", ("甲类", "乙类")),
        ("", "{n}::{label}::{text}", ("1", "0")),
        ("", "{label}，{text}", ("1", "0")),
        ("", "('{text}', {label})", ("1", "0")),
        ("", '["{text}", "{label}"]', ("pos", "neg")),
        ("", "__label__{label} , {text}", ("1", "2")),
        ("", "{label}|{text}", ("5", "1")),
        ("label,review\n", "{label},{text}", ("1", "0")),
        ("导出的评论\n\n编号;评论;情感\n", "{n};{text};{label}", ("好评", "差评")),
        ("顾客怎么说\t态度\n", "{text}\t{label}", ("正面", "负面")),
        ("0\t1\n", "{text}\t{label}", ("1", "0")),
    ],
)
def test_a_table_is_the_same_to_every_command(tmp_path, header, template, labels, name, sentences):
    path = save(tmp_path, name, header + filled_in(template, sentences, labels), "gb18030")
    assert pairs(path) == list(zip(sentences, labels * 6, strict=True))
    assert texts(path) == read(path) == sentences
    keys = excluded_keys([path], ReadOptions())
    assert [text for text in ALL if is_excluded(text, keys)] == TWELVE


@pytest.mark.parametrize(
    "contents",
    [
        filled_in("{text}", WITH_COMMAS),
        filled_in("\t{text}"),
        filled_in("•\t{text}"),
        filled_in("第{n}章\t{text}"),
        filled_in("{label},{text}", WITH_COMMAS, ("今天", "昨天")),
        filled_in("{n},{text}"),
        filled_in("2023 年{text}"),
        filled_in("{label}|{text}", labels=("财经", "体育")),
        filled_in("[{n}] {text}"),
        filled_in('["{text}", 他说]'),
        filled_in("{{{text}}}"),
        filled_in("http://a.cn/{n} {text}"),
        '{"title": "甲"}\n' + filled_in("{text}"),
        "内容,包装都很好\n" + filled_in("{text}", WITH_COMMAS),
        filled_in("{text}") + "类别\t内容\n甲\t乙\n" + filled_in("{text}"),
        "床前明月光 疑是地上霜\n举头望明月 低头思故乡\n" * 9,
        "价格\t100\n",
    ],
    ids=lambda contents: contents[:12],
)
def test_prose_stays_prose(tmp_path, contents):
    path = save(tmp_path, "a.txt", contents)
    assert texts(path) == contents.splitlines()
    assert read(path) == [line.strip() for line in contents.splitlines()]


def test_a_guess_can_be_overruled_and_an_unused_option_is_refused(tmp_path):
    path = save(tmp_path, "a.txt", contents := filled_in("{text}\t{label}"))
    assert texts(path, delimiter="none") == read(path, "lines") == contents.splitlines()
    with pytest.raises(UserError, match="not separated by that"):
        pairs(path, delimiter="@@")
    with pytest.raises(UserError, match="--text-column needs a table"):
        announce([save(tmp_path, "b.txt", filled_in("{text}"))], ReadOptions(text_columns=("text",)))


def test_a_few_articles_are_still_blocks(tmp_path):
    articles = ["\n".join(f"{text}。" for text in ALL[start : start + 8]) for start in (0, 8, 16)]
    assert read(save(tmp_path, "a.txt", "\n\n".join(articles))) == articles


@pytest.mark.parametrize("label", ["１", "NaN", "#REF!", "约1"])
def test_an_odd_label_does_not_make_a_header(tmp_path, label):
    path = save(tmp_path, "a.txt", f"{ALL[12]}\t{label}\n" + filled_in("{text}\t{label}"))
    assert texts(path) == [ALL[12], *TWELVE]


def test_a_file_in_order_of_label_may_leave_commas_unquoted_too(tmp_path):
    rows = [(f"{number}号{text}{number}次", label) for label in "01" for number in range(20) for text in WITH_COMMAS]
    assert pairs(save(tmp_path, "a.txt", "".join(f"{text},{label}\n" for text, label in rows))) == rows


def test_other_tags_and_headers_without_numbers_below(tmp_path):
    assert pairs(save(tmp_path, "a.txt", filled_in('<item label="{label}">{text}</item>')))[1] == (TWELVE[1], "0")
    assert texts(save(tmp_path, "a.csv", "昵称,心得\n" + filled_in("张三,{text}"))) == TWELVE


def test_dialogues_keep_their_speakers(tmp_path):
    dialogues = [f"甲\t{ALL[start]}\n乙\t{ALL[start + 1]}" for start in range(0, 24, 2)]
    assert read(save(tmp_path, "a.txt", "\n\n".join(dialogues))) == dialogues


def test_rows_that_lack_a_cell_are_neither_titles_nor_cut_texts(tmp_path):
    path = save(tmp_path, "a.txt", f"{ALL[12]}\t\n" + filled_in("{text}\t{label}"))
    assert texts(path) == [ALL[12], *TWELVE]
    path = save(tmp_path, "a.csv", "序,感想,附言\n" + filled_in("{n},{text}{label}", labels=("", ",谢谢")))
    assert texts(path, text_columns=("2",)) == TWELVE


@pytest.mark.parametrize("text", ["好评", "还不错", "物流很快"])
def test_a_few_characters_of_gbk_are_not_taken_for_big5(tmp_path, text):
    assert texts(save(tmp_path, "a.txt", text, "gbk")) == [text]


def test_json_of_any_shape_and_line_length(tmp_path):
    records = [{"text": text, "label": 1} for text in TWELVE]
    for value in records, {"total": 12, "data": records}, TWELVE, [[text, 1] for text in TWELVE]:
        assert texts(save(tmp_path, "a.json", json.dumps(value), "utf-8-sig")) == TWELVE
    assert texts(save(tmp_path, "a.txt", "\n".join(json.dumps(record, indent=2) for record in records))) == TWELVE
    long = [{"text": "a b" * (MAX_RECORD_CHARACTERS // 5)}] * 2
    assert texts(save(tmp_path, "a.json", json.dumps(long))) == [record["text"] for record in long]


def test_an_unclosed_quote_takes_no_other_row_with_it(tmp_path):
    path = save(tmp_path, "a.csv", 'label,text\n1,"很好\n0,很差\n1,"不错,真的"\n')
    assert pairs(path, skip_bad_rows=True) == [("很差", "0"), ("不错,真的", "1")]


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("类别,评分,评论内容\n" + filled_in("手机,{label},{text}", labels="51"), "--label-column"),
        ("分类,口碑,text\n" + filled_in("{label},{label}些,{text}", labels="书衣"), "--label-column"),
        ("text_a,text_b,label\n" + filled_in("{text},{text},{label}"), "--text-column text_a --text-column text_b"),
        (as_csv([("text", "label"), ("很好", "声音,外观"), ("很差", "外观")]), "line 2: '声音,外观' is a list"),
        (as_csv([("text", "label"), ("很好", ["声音", "外观"]), ("很差", ["电池"])]), "line 2.*is a list"),
        ("__label__a __label__b 很好\n__label__a 很差\n", "line 1.*is a list"),
    ],
    ids=range(6),
)
def test_what_a_classifier_would_learn_wrongly_is_refused(tmp_path, contents, message):
    with pytest.raises(UserError, match=message):
        pairs(save(tmp_path, "a.txt", contents), skip_bad_rows=True)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ("train/pos.txt train/neg.txt test/pos.txt test/neg.txt", "holds splits"),
        ("train_pos.txt train_neg.txt test_pos.txt", "holds splits"),
        ("hotel/pos/1.txt hotel/neg/1.txt book/pos/1.txt", "classes of its own"),
    ],
)
def test_folders_that_are_not_classes(tmp_path, names, message):
    for name in names.split():
        save(tmp_path, name, "很好")
    with pytest.raises(UserError, match=message):
        pairs(tmp_path)


def test_remembered_columns(tmp_path):
    def table(header, template):
        return save(tmp_path, "a.csv", header + filled_in(template))

    both = "标题,感想,label,物流\n", "{text}吗,{text},2,{label}"
    expected = list(zip(TWELVE, "10" * 6, strict=True))
    columns = read_labelled([table(*both)], ReadOptions(text_columns=("感想",), label_column="物流")).columns
    options = {"remembered": json.loads(json.dumps(columns))}
    assert pairs(table(*both), **options) == expected and texts(table(*both), **options) == TWELVE
    assert pairs(table(*both), **options, label_column="label")[0][1] == "2"
    assert pairs(table("", "{label}\t{text}"), **options) == expected
    assert pairs(expected, **options) == expected
    with pytest.raises(UserError, match="learned from a column 物流"):
        pairs(table("text,label\n", "{text},{label}"), **options)

    # With a single candidate on both sides, the name doesn't matter.
    columns = read_labelled([table("content,score\n", "{text},{label}")], ReadOptions()).columns
    assert pairs(table("text,label\n", "{text},{label}"), remembered=columns) == expected


@pytest.mark.parametrize(
    ("contents", "options"),
    [
        ("content,感想\n" + filled_in("无,{text}"), {"text_columns": ("感想",)}),
        ("问,答\n" + filled_in("第{n}件好不好用呢？,{text}"), {}),
        (filled_in("{text}\t{label}"), {"text_columns": ("2",), "delimiter": "_!_", "encoding": "gb18030"}),
        (filled_in("{text}"), {"text_columns": ("body",)}),
        (filled_in("{label} {text}", labels=("sports", "stocks")), {}),
        (filled_in("{n}@{text}"), {"delimiter": "@"}),
        (filled_in("{label},{text}", WITH_COMMAS, ("体育", "财经")), {}),
    ],
    ids=range(7),
)
def test_exclusion_finds_the_texts_whatever_the_jobs_options(tmp_path, contents, options):
    name = "a.csv" if contents.startswith("问") else "a.txt"
    keys = excluded_keys([save(tmp_path, name, contents)], ReadOptions(**options))
    assert [text for text in ALL if is_excluded(text, keys)] == TWELVE


def test_several_files_to_train_on_and_a_folder_to_exclude(tmp_path):
    first = save(tmp_path, "a.txt", filled_in("{text}\t{label}"))
    second = save(tmp_path, "b.csv", as_csv([("label", "text"), (1, "很好\n会再来"), (0, "很差")]))
    save(tmp_path, "test/pos/1.txt", "很好\n会再来\n")
    dataset = read_dataset([first, second], [first], [tmp_path / "test"], ReadOptions(), 0.1)
    assert [example.text for example in dataset.train] == [*TWELVE, "很差"]


@pytest.mark.parametrize(
    ("worse", "better", "is_settled"),
    [
        *[
            (*names.split(), True)
            for names in ("负面评价 正面评价", "不满意 满意", "不推荐 推荐", "負面 正面", "中性 正面")
        ],
        *[(*names.split(), True) for names in ("很差 非常好", "2星 10星", "LABEL_0 LABEL_1", "-1 1", "2-neg 1-pos")],
        *[(*names.split(), False) for names in ("体育 财经", "负面 中性", "满意 非常满意", "angry happy")],
    ],
)
def test_the_positive_class_is_never_a_guess(worse, better, is_settled):
    labels = Labels.of([Example("", better, ""), Example("", worse, "")])
    assert labels == Labels((worse, better), better if is_settled else None)


def test_emoji_tell_texts_apart_unless_the_hashes_are_older():
    asked = ["客服👍！", "客服👎", "客服"]
    assert was_seen(asked, text_hashes(["客服👍"])).tolist() == [True, False, False]
    assert was_seen(asked, text_hashes(["客服"])).tolist() == [False, False, True]
    older = text_hashes(["客服"])[1:]  # all that the released version kept of 客服👍
    assert was_seen([*asked, "物流"], older).tolist() == [True, True, True, False]
