"""Plain sequences and excerpts, over a corpus in which every token is different."""

from collections import Counter

import numpy as np
import pytest

from cwsxlnet.configs.settings import DataSettings
from cwsxlnet.shards.excerpt import excerpt
from cwsxlnet.shards.lanes import Lanes
from cwsxlnet.shards.mixture import Mixture
from tests.shards.test_lanes import FIRST_ID, SPECIAL, make_split

DATA = DataSettings(plain=True, seq_len=32, mem_len=0, bi_data=False, mask_alpha=4, num_predict=8, perm_size=32)


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return make_split(tmp_path_factory.mktemp("plain"), [300, 5, 200, 1, 90, 400, 30], markers=False)


def test_an_epoch_reads_each_token_once_and_predicts_whole_words(corpus):
    split, word_of = corpus
    lanes = Lanes(Mixture([split]), SPECIAL, DATA, 4, seed=0)
    batches = [lanes.batch(step, range(4)) for step in range(lanes.steps_per_epoch)]
    ids = np.concatenate([batch.ids_BL for batch in batches])
    assert len(np.unique(ids)) == ids.size > split.tokens - 4 * 32 and ids.min() >= FIRST_ID
    assert 0.18 < sum(batch.used_BP.sum() for batch in batches) / ids.size <= 0.25
    for batch in batches:
        assert not batch.segment_BL.any()
        for row, ranks, positions, used in zip(
            batch.ids_BL, batch.rank_BL, batch.position_BP, batch.used_BP, strict=True
        ):
            targets = set(row[positions[used]].tolist())
            assert targets == {token for target in targets for token in word_of[target]} == set(row[ranks > 0].tolist())
            assert len(set(ranks[ranks > 0].tolist())) == len(targets)
    assert np.array_equal(lanes.batch(3, range(2, 4)).rank_BL, batches[3].rank_BL[2:])


def test_an_excerpt_is_bounded_and_keeps_to_the_weights(corpus, tmp_path):
    large, small = corpus[0], make_split(tmp_path, [100], markers=False, first_id=10_000)[0]

    def tokens(text, most):
        return Counter(token for ids, _ in excerpt(text, most, seed=0) for token in ids.tolist())

    assert sorted(tokens(Mixture([large]), 10**12).elements()) == list(range(FIRST_ID, FIRST_ID + large.tokens))
    assert tokens(Mixture([large]), 500).total() == 500
    mixed = tokens(Mixture([large, small], [1, 1]), 4 * small.tokens)
    assert Counter((token >= 10_000, times) for token, times in mixed.items()) == {
        (False, 1): 2 * small.tokens,
        (True, 2): small.tokens,
    }
