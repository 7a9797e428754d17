import openpyxl
import pytest

from cwsxlnet.configs.loading import load_settings
from cwsxlnet.configs.stages import WORD2VEC
from cwsxlnet.preprocess.words import WordTokenizer
from cwsxlnet.sentiment.vectors.lexicons import read_words

WORDS = ["划算", "给力", "靠谱"]
STOPWORDS = ["但是", "不过", "别", "的", "了", "，", "！"]
TEXT = "房间的ＷｉＦｉ很快，但是别住了！[泪] http://t.cn/a1 👍"


def features(text, preset="base", lexicon=()):
    tokenizer = WordTokenizer(load_settings(WORD2VEC, preset, system="light").words, list(lexicon), STOPWORDS)
    return tokenizer.features(tokenizer.clean(text))


def test_the_papers_cleaning_keeps_only_chinese_words_off_the_stop_list():
    assert features(TEXT.replace("别住", "别，住"), "paper") == ["房间", "很快", "住", "泪"]


def test_by_default_negation_contrast_punctuation_and_emoticons_stay():
    expected = ["房间", "wifi", "很快", "，", "但是", "别", "，", "住", "！", "[泪]", "👍"]
    assert features(TEXT.replace("别住", "别，住")) == expected


def test_a_lexicon_keeps_its_words_whole_and_reaches_no_other_tokenizer():
    assert "不太满意" in features("我不太满意这个", lexicon=["不太满意"])
    assert "不太满意" not in features("我不太满意这个")


def test_a_word_without_a_vector_is_spelled():
    tokenizer = WordTokenizer(load_settings(WORD2VEC, system="light").words, [], [], vocabulary=["房间", "干"])
    assert next(tokenizer.encode_each(["房间干净"]))[0].tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("name", "contents", "encoding"),
    [
        (
            "hownet.txt",
            "中文正面评价词语\t3\r\n\r\n1. “极其|extreme”\t2\t\r\n靠谱 \r\n给力 \r\n2. {x|好}\t1\r\n划算 \r\n",
            "gbk",
        ),
        ("ntusd.txt", "靠谱\r\n给力\r\n划算\r\n", "utf-16"),
        ("jieba.dict", "靠谱 3 a\n给力\t1.5\n\n划算", "utf-8-sig"),
        ("table.csv", "我的词典;;\n序号;词语;强度\n1;靠谱;5\n2;给力;7\n;;\n3;划算;1\n", "gb18030"),
        ("bare.csv", "0,靠谱\n1,给力\n2,划算\n", "utf-8"),
    ],
)
def test_lexicons_as_they_are_distributed(tmp_path, name, contents, encoding):
    (tmp_path / name).write_bytes(contents.encode(encoding))
    assert read_words([str(tmp_path / name)]) == WORDS


def test_dutirs_workbook(tmp_path):
    book = openpyxl.Workbook()
    for row in [("词语", "词性种类", "强度"), *((word, "adj", 5) for word in WORDS)]:
        book.active.append(row)
    book.create_sheet()
    book.save(tmp_path / "dutir.xlsx")
    assert read_words([str(tmp_path)]) == WORDS
