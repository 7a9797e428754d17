"""Lanes over a corpus in which every token is different, so that each can be traced to its place."""

from collections import Counter
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cwsxlnet import UserError
from cwsxlnet.configs.settings import DataSettings
from cwsxlnet.configs.tokens import SpecialIds
from cwsxlnet.shards.format import Sample, pack_shard
from cwsxlnet.shards.lanes import Lanes, tokens_needed
from cwsxlnet.shards.mixture import Mixture
from cwsxlnet.shards.shard_set import Shard, Split
from cwsxlnet.shards.stream import Stream
from cwsxlnet.shards.targets import choose_targets, places, span_draws

SPECIAL = SpecialIds(pad=1, eod=2, sep=3, cls=4, marker=5)
FIRST_ID = 10
DATA = DataSettings(seq_len=64, reuse_len=24, mem_len=40, num_predict=11, perm_size=24)


def make_split(folder, sizes, markers=True, first_id=FIRST_ID):
    """Returns the split, and each id's word as a tuple of ids. Markers and <eod> have ids of their own too."""
    rng, samples, word_of, next_id = np.random.default_rng(0), [], {}, first_id
    for words in sizes:
        tok_id, sentences = [], []
        for number in range(1, words + 1):
            sentences += [len(tok_id)] * (number % 7 == 1)
            ids = tuple(range(next_id + len(tok_id), next_id + len(tok_id) + rng.integers(1, 4)))
            word_of |= dict.fromkeys(ids, ids)
            tok_id += [number] * len(ids) + [0] * (markers and number < words)
        tok_id.append(-1)
        samples.append(Sample(next_id + np.arange(len(tok_id)), np.array(tok_id), np.array(sentences), np.array([0])))
        next_id += len(tok_id)
    contents, index = pack_shard("train-0", samples)
    (folder / "train-0.tar").write_bytes(contents)
    return Split(folder, [Shard("train-0.tar", 0, len(sizes), 0, next_id - first_id, "")], index), word_of


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return make_split(tmp_path_factory.mktemp("lanes"), [300, 5, 200, 1, 90, 400, 30])


def parts(batch, row):
    ids = batch.ids_BL[row].tolist()
    cut = ids.index(SPECIAL.sep)
    return ids[: DATA.reuse_len], ids[DATA.reuse_len : cut], ids[cut + 1 : -2]


@settings(max_examples=25)
@given(step=st.integers(0, 10**9), seed=st.integers(0, 99), split=st.integers(1, 5))
def test_a_lane_depends_only_on_seed_step_and_its_number(corpus, step, seed, split):
    warm = Lanes(Mixture([corpus[0]]), SPECIAL, DATA, 6, seed)
    warm.batch(step // 2, range(6))
    whole = warm.batch(step, range(6))
    for lanes in range(split), range(split, 6):
        part = Lanes(Mixture([corpus[0]]), SPECIAL, DATA, 6, seed).batch(step, lanes)
        assert all(np.array_equal(a[lanes.start : lanes.stop], b) for a, b in zip(whole, part, strict=True))


def test_an_epoch_reads_each_token_once_in_order_and_the_next_is_reshuffled(corpus):
    split = corpus[0]
    lanes = Lanes(Mixture([split]), SPECIAL, DATA, 4, seed=0)
    steps = lanes.steps_per_epoch
    epochs = [
        np.concatenate(
            [lanes.batch(step, range(4)).ids_BL[:, : DATA.reuse_len] for step in range(start, start + steps)], 1
        )
        for start in (0, steps)
    ]
    for text in epochs:
        assert len(np.unique(text)) == text.size > split.tokens - 4 * DATA.reuse_len - 4
        breaks = sum((np.diff(row) != (-1 if lane % 2 else 1)).sum() for lane, row in enumerate(text))
        assert breaks <= len(split.index)  # only where one sample gives way to another
    assert not np.array_equal(*epochs)
    assert [step for step in range(2 * steps) if lanes.jumps(step)] == [0, steps]


def test_without_bi_data_every_lane_runs_forwards(corpus):
    assert Lanes(Mixture([corpus[0]]), SPECIAL, DATA, 4, 0).batch(0, range(4)).direction_B.tolist() == [1, -1, 1, -1]
    batch = Lanes(Mixture([corpus[0]]), SPECIAL, replace(DATA, bi_data=False), 4, 0).batch(0, range(4))
    assert (batch.direction_B == 1).all() and (np.median(np.diff(batch.ids_BL), 1) == 1).all()


@pytest.mark.parametrize("sizes", [[300, 5, 200, 1, 90, 400, 30], [65]], ids=["roomy", "barely enough"])
def test_b_follows_half_the_time_and_never_repeats_memory_or_sequence(tmp_path, sizes):
    split, word_of = make_split(tmp_path, sizes)
    lanes, follows = Lanes(Mixture([split]), SPECIAL, DATA, 2, seed=0), []
    for step in range(300):
        batch = lanes.batch(step, range(2))
        if lanes.jumps(step):
            memory = [[], []]
        for row in range(2):
            reuse, a, b = parts(batch, row)
            seen = memory[row] + list(zip(batch.ids_BL[row].tolist(), batch.tok_id_BL[row].tolist(), strict=True))
            text = [token for token, _ in seen if token >= FIRST_ID]
            assert a and b and len(set(text)) == len(text)
            # Memory and sequence agree on which tokens share a word.
            pairs = {(word_of[token], tok_id) for token, tok_id in seen if token in word_of}
            assert len(pairs) == len({word for word, _ in pairs}) == len({tok_id for _, tok_id in pairs})
            assert all((tok_id > 0) == (token in word_of) for token, tok_id in seen)
            follows.append(b[0] - a[-1] == batch.direction_B[row])
            memory[row] = seen[: len(memory[row]) + len(reuse)][-DATA.mem_len :]
    assert np.mean(follows) == pytest.approx(0.5, abs=0.07)


def test_layout_segments_targets_and_ranks(corpus):
    split, word_of = corpus
    lanes, reuse = Lanes(Mixture([split]), SPECIAL, DATA, 4, seed=1), DATA.reuse_len
    for batch in (lanes.batch(step, range(4)) for step in range(40)):
        for row, (ids, _, segment, rank, _, position, used) in enumerate(zip(*batch, strict=True)):
            _, a, b = parts(batch, row)
            assert ids[-2:].tolist() == [SPECIAL.sep, SPECIAL.cls]
            assert segment.tolist() == [0] * (reuse + len(a) + 1) + [1] * (len(b) + 1) + [2]

            targets = position[used].tolist()
            chosen = set(ids[targets].tolist())
            assert targets == sorted(set(targets)) and all(chosen.issuperset(word_of[token]) for token in chosen)

            ordered = [*targets, reuse + len(a), 62, 63]
            assert len(set(rank[ordered])) == len(ordered)
            for i in range(64):
                if i < reuse:
                    assert 1 <= rank[i] <= reuse if i in ordered else rank[i] == 0
                else:
                    assert rank[i] >= reuse + 2 if i in ordered else rank[i] == reuse + 1


def test_spans_are_one_to_five_words_with_odds_of_one_over_n():
    data, rng = DataSettings(), np.random.default_rng(0)
    words = np.tile(np.arange(1, 6001), (100, 1))
    target = choose_targets(words, np.ones_like(words), 6000, data, rng.random((100, span_draws(6000, data))))
    sizes = Counter(len(run) for row in target for run in "".join(np.where(row, "x", " ")).split())
    assert target.mean() == pytest.approx(1 / 6, rel=0.01)
    assert {n: count / sizes[1] for n, count in sizes.items()} == pytest.approx(
        {n: 1 / n for n in range(1, 6)}, abs=0.015
    )


def test_the_papers_settings_nearly_fill_the_target_slots_evenly(tmp_path):
    split, _ = make_split(tmp_path, [9000] * 3, markers=False)
    batch = Lanes(Mixture([split]), SPECIAL, DataSettings(), 200, seed=0).batch(0, range(200))
    assert 75 < batch.used_BP.sum(1).mean() <= 85
    per_eighth = np.bincount(batch.position_BP[batch.used_BP] // 64)
    assert per_eighth.min() > 0.8 * per_eighth.mean()


def test_the_order_is_shuffled_within_blocks():
    place = places(np.random.default_rng(0).random((50, 10)), 4)
    for start, stop in pairwise([0, 4, 8, 10]):
        assert (np.sort(place[:, start:stop]) == np.arange(start, stop)).all()
    assert set(place[:, 0]) == {0, 1, 2, 3}


def test_words_stay_distinct_past_the_16_bits_that_store_them(tmp_path):
    split, word_of = make_split(tmp_path, [40_000], markers=False)
    data = DataSettings(seq_len=40_000, reuse_len=39_990, mem_len=0)
    batch = Lanes(Mixture([split]), SPECIAL, data, 2, seed=0).batch(0, range(2))
    for ids, tok_id in zip(batch.ids_BL.tolist(), batch.tok_id_BL, strict=True):
        assert len({word_of[token] for token in ids if token in word_of}) == len(set(tok_id[tok_id > 0]))


def test_too_little_text_is_refused(tmp_path):
    with pytest.raises(UserError, match=f"at least {tokens_needed(DATA)}"):
        Lanes(Mixture([make_split(tmp_path, [20])[0]]), SPECIAL, DATA, 1, 0)


def test_the_loader_names_a_damaged_shard(tmp_path):
    split, _ = make_split(tmp_path, [300])
    contents = bytearray((tmp_path / "train-0.tar").read_bytes())
    contents[900] ^= 1
    (tmp_path / "train-0.tar").write_bytes(contents)
    with pytest.raises(UserError, match=r"train-0\.tar is damaged"):
        Lanes(Mixture([split]), SPECIAL, DATA, 1, 0).batch(0, range(1))


def test_a_berts_sequence_starts_with_cls_and_hides_only_its_targets(corpus):
    split, word_of = corpus
    data, special = replace(DATA, mem_len=0, bi_data=False, perm_size=64), replace(SPECIAL, cls_first=True)
    batch = Lanes(Mixture([split]), special, data, 16, seed=0).batch(0, range(16))
    for ids, _, segment, rank, _, position, used in zip(*batch, strict=True):
        first, last = np.flatnonzero(ids == SPECIAL.sep)
        assert (ids[0], last) == (SPECIAL.cls, 63) and segment.tolist() == [0] * (first + 1) + [1] * (63 - first)
        assert np.flatnonzero(rank).tolist() == position[used].tolist() and len(set(rank)) == used.sum() + 1
        assert all(set(ids[position[used]]).issuperset(word_of[token]) for token in ids[position[used]])


@pytest.mark.parametrize("weights", [(1, 1), (9, 1), (1, 20), None])
def test_several_sets_are_read_by_their_weights_and_each_in_full_before_it_repeats(corpus, tmp_path, weights):
    general, own = corpus[0], make_split(tmp_path, [80, 3, 50], first_id=10_000)[0]
    mixture = Mixture([general, own], weights)
    seen = [[], []]
    for epoch in range(200):
        stream = Stream(mixture.splits, mixture.pieces(3, epoch), np.random.default_rng(epoch), 4)
        stream.read(0, text := np.empty((4, mixture.tokens), np.int32))
        assert len(set(text[0])) == stream.tokens == mixture.tokens
        for tokens, is_own in zip(seen, (False, True), strict=True):
            tokens += text[0, (text[0] >= 10_000) == is_own].tolist()
    expected = weights or (general.tokens, own.tokens)
    assert len(seen[0]) / len(seen[1]) == pytest.approx(expected[0] / expected[1], rel=0.03)
    for split, counts in zip(mixture.splits, map(Counter, seen), strict=True):
        assert len(counts) == split.tokens and max(counts.values()) - min(counts.values()) <= 1
