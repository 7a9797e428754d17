"""The fused Triton kernels: masks and biases are derived tile by tile, so nothing of size Q×K reaches memory.

A program serves one row and head. It holds a tile of T queries and walks over tiles of T keys, or the reverse.
The position term of a tile needs only a band of position keys: one product, then a skew. Consecutive queries
need one band; scattered ones (the targets) take as many as their spread requires. Capitalised names are
pointers; Q, K, H and D are as in `pattern.py`.
"""

import triton
import triton.language as tl

from cwsxlnet.model.attention import tiles


@triton.jit
def forward(
    Content, Position, Gain, KeyValue, Table, WordBias, Queries, Keys, Direction, Seed, Output, LogSum,
    Q, K, dropout,
    H: tl.constexpr, D: tl.constexpr, T: tl.constexpr, CONSECUTIVE: tl.constexpr, DROPOUT: tl.constexpr,
):  # fmt: skip
    start, head, row = tl.program_id(0) * T, tl.program_id(1), tl.program_id(2).to(tl.int64)
    shared = tiles.shared_inputs(KeyValue, Table, WordBias, Keys, Direction, Seed, row, head, K, H, D)
    queries = tiles.load_queries(Content, Position, Gain, Queries, row, head, start, Q, H, D, T)

    peak = tl.full([T], -1e30, tl.float32)  # finite, so that a row that sees nothing gives no NaN
    total = tl.zeros([T], tl.float32)
    output = tl.zeros(queries.content.shape, tl.float32)
    first, stop = tiles.visible_keys(shared, queries, K, T)
    for key_start in range(first, stop, T):
        keys = tiles.load_keys(shared, key_start, K, H, D, T)
        score, _, _ = tiles.scores(shared, queries, keys, key_start, K, H, D, T, CONSECUTIVE)
        new_peak = tl.maximum(peak, tl.max(score, 1))
        weight = tl.exp2(score - new_peak[:, None])
        shrink = tl.exp2(peak - new_peak)
        peak, total = new_peak, total * shrink + tl.sum(weight, 1)
        if DROPOUT:
            weight = tl.where(tiles.keep(shared, start, key_start, K, dropout, T), weight, 0.0)
        output = tiles.dot(weight, keys.value, output * shrink[:, None])

    total = tl.where(total > 0, total, 1.0)
    index = start + tl.arange(0, T)
    tiles.store(Output + (row * Q * H + head) * D, index, Q, H * D, output / (total * (1 - dropout))[:, None], D)
    tl.store(LogSum + (row * Q + index) * H + head, peak + tl.log2(total), index < Q)


@triton.jit
def backward_queries(
    Content, Position, Gain, KeyValue, Table, WordBias, Queries, Keys, Direction, Seed, DOutput, LogSum, Mean,
    DContent, DPosition, DGain, DTable, DWordBias,
    Q, K, dropout,
    H: tl.constexpr, D: tl.constexpr, T: tl.constexpr, CONSECUTIVE: tl.constexpr, DROPOUT: tl.constexpr,
):  # fmt: skip
    start, head, row = tl.program_id(0) * T, tl.program_id(1), tl.program_id(2).to(tl.int64)
    shared = tiles.shared_inputs(KeyValue, Table, WordBias, Keys, Direction, Seed, row, head, K, H, D)
    queries = tiles.load_queries(Content, Position, Gain, Queries, row, head, start, Q, H, D, T)
    upstream = tiles.load_upstream(DOutput, LogSum, Mean, row, head, start, Q, H, D, T)
    position_query = queries.by_position
    lag, last, width = tiles.spread(queries, T, CONSECUTIVE)

    d_content = tl.zeros(position_query.shape, tl.float32)
    d_position = tl.zeros(position_query.shape, tl.float32)
    d_gain = tl.zeros([T], tl.float32)
    d_word_bias = tl.zeros([T], tl.float32)
    first, stop = tiles.visible_keys(shared, queries, K, T)
    for key_start in range(first, stop, T):
        keys = tiles.load_keys(shared, key_start, K, H, D, T)
        score, other_segment, same_word = tiles.scores(shared, queries, keys, key_start, K, H, D, T, CONSECUTIVE)
        _, d_score = tiles.score_gradient(shared, upstream, keys, score, start, key_start, K, dropout, T, DROPOUT)
        d_gain += tl.sum(tl.where(other_segment, d_score, 0.0), 1)
        d_word_bias += tl.sum(tl.where(same_word, d_score, 0.0), 1)
        d_score = d_score.to(position_query.dtype)
        d_content = tiles.dot(d_score, keys.key, d_content)

        for band_start in range(0, 1 if CONSECUTIVE else width, 2 * T):
            d_band = tiles.gather_or_zero(d_score, band_start + tl.arange(0, 2 * T)[None, :] - lag[:, None])
            distances = tiles.distances(shared, key_start - last + band_start, K, 2 * T)
            d_position = tiles.dot(d_band, tiles.load(shared.Table, distances, 2 * K - 1, H * D, D), d_position)
            pointers, valid = tiles.addresses(DTable + head * D, distances, 2 * K - 1, H * D, D)
            tl.atomic_add(pointers, tiles.dot(tl.trans(d_band), position_query, None), valid, sem="relaxed")

    index = start + tl.arange(0, T)
    tiles.store(DContent + (row * Q * H + head) * D, index, Q, H * D, d_content, D)
    tiles.store(DPosition + (row * Q * H + head) * D, index, Q, H * D, d_position, D)
    tl.store(DGain + (row * Q + index) * H + head, d_gain, index < Q)
    tl.atomic_add(DWordBias + head, tl.sum(d_word_bias), sem="relaxed")


@triton.jit
def backward_keys(
    Content, Position, Gain, KeyValue, Table, WordBias, Queries, Keys, Direction, Seed, DOutput, LogSum, Mean,
    DKeyValue,
    Q, K, dropout,
    H: tl.constexpr, D: tl.constexpr, T: tl.constexpr, CONSECUTIVE: tl.constexpr, DROPOUT: tl.constexpr,
):  # fmt: skip
    key_start, head, row = tl.program_id(0) * T, tl.program_id(1), tl.program_id(2).to(tl.int64)
    shared = tiles.shared_inputs(KeyValue, Table, WordBias, Keys, Direction, Seed, row, head, K, H, D)
    keys = tiles.load_keys(shared, key_start, K, H, D, T)

    d_key = tl.zeros(keys.key.shape, tl.float32)
    d_value = tl.zeros(keys.key.shape, tl.float32)
    first, stop = tiles.extent(Queries + (row * 4 + 1) * Q, Q, tl.min(keys.rank), 2**31 - 1, T)
    for start in range(first, stop, T):
        queries = tiles.load_queries(Content, Position, Gain, Queries, row, head, start, Q, H, D, T)
        upstream = tiles.load_upstream(DOutput, LogSum, Mean, row, head, start, Q, H, D, T)
        score, _, _ = tiles.scores(shared, queries, keys, key_start, K, H, D, T, CONSECUTIVE)
        kept, d_score = tiles.score_gradient(shared, upstream, keys, score, start, key_start, K, dropout, T, DROPOUT)
        d_key = tiles.dot(tl.trans(d_score.to(keys.key.dtype)), queries.content, d_key)
        d_value = tiles.dot(tl.trans(kept.to(keys.key.dtype)), upstream.d_output, d_value)

    index = key_start + tl.arange(0, T)
    DKey = DKeyValue + (row * K * 2 * H + head) * D
    tiles.store(DKey, index, K, 2 * H * D, d_key, D)
    tiles.store(DKey + H * D, index, K, 2 * H * D, d_value, D)
