"""Whether a class's name says that it is the good or the bad one."""

import re

_GOOD = "正面|正向|正例|正|积极|積極|好评|好評|好|褒义|褒義|褒|满意|滿意|喜欢|喜歡|推荐|推薦|力荐|支持|不错|不錯|是"
_BAD = "负面|負面|负向|負向|负例|負例|负|負|消极|消極|差评|差評|差|坏|壞|贬义|貶義|贬|貶|不满|不滿|反对|反對|否"
_DEGREE = "非常|十分|特别|特別|比较|比較|很|较|較|太|极|極"
_NOUN = "评价|評價|评论|評論|情感|情绪|情緒|倾向|傾向|样本|樣本|文本|语料|語料|新闻|新聞|反馈|类|類|的"
_CHINESE = re.compile(
    rf"(?:{_DEGREE})?(?P<negated>[不非])?(?:{_DEGREE})?(?:(?P<good>{_GOOD})|{_BAD})(?:{_NOUN})*",
)
_GOOD_ENGLISH = frozenset("positive pos good true yes satisfied favor favour recommended like".split())
_BAD_ENGLISH = frozenset("negative neg bad false no unsatisfied dissatisfied against dislike".split())


def polarity(name: str) -> int:
    """1 for names such as 正面评价, 满意 and `train_pos`, -1 for their opposites, and 0 for any other."""
    words = re.findall(r"[a-z]+|[\u3400-\u9fff]+", name.casefold())
    signs = set(map(_word_polarity, words)) - {0}
    if len(signs) != 1:
        return 0
    return -signs.pop() if {"not", "non"} & set(words) else signs.pop()


def _word_polarity(word: str) -> int:
    match = _CHINESE.fullmatch(word)
    if not match:
        return (word in _GOOD_ENGLISH) - (word in _BAD_ENGLISH)
    sign = 1 if match["good"] else -1
    return -sign if match["negated"] else sign
