"""The fused Triton kernels: masks and biases are derived tile by tile, so no scores reach memory.

A program serves one row and head. It holds a tile of M queries and walks over tiles of N keys, or the reverse.
For CONSECUTIVE queries, `Table` has the position keys, of which a tile needs only a band. For scattered ones
(the targets) it has each query's score at every distance, and `DTable` takes those scores' gradient.
Capitalised names are pointers; B, Q, K, H and D are as in `pattern.py`.
"""

import triton
import triton.language as tl

from cwsxlnet.model.attention import tiles

# One binary must serve every length, and a word bias anywhere in ZeRO's flat buffer, for the check to vouch for it.
kernel = triton.jit(do_not_specialize=["B", "Q", "K", "WordBias"])


@kernel
def forward(
    Content, Position, Gain, KeyValue, Table, WordBias, Queries, Keys, Direction, Seed, Output, LogSum,
    B, Q, K, dropout,
    H: tl.constexpr, D: tl.constexpr, M: tl.constexpr, N: tl.constexpr, CONSECUTIVE: tl.constexpr,
):  # fmt: skip
    row, head, start = tiles.place(Q, M)
    shared = tiles.shared_inputs(KeyValue, WordBias, Queries, Keys, Direction, Seed, row, head, Q, K, dropout, H, D)
    Table += tiles.table_offset(row, head, B, Q, K, D, CONSECUTIVE)
    queries = tiles.load_queries(shared, Content, Position, Gain, row, head, start, H, D, M)

    peak = tl.full([M], -1e30, tl.float32)  # finite, so that a row that sees nothing gives no NaN
    total = tl.zeros([M], tl.float32)
    output = tl.zeros(queries.content.shape, tl.float32)
    first, stop = tiles.extent(shared.Keys, K, 0, tl.max(queries.limit), N)
    # If the loop might be skipped, ptxas makes every warp-group product wait for the last. A hidden tile adds nothing.
    first, stop = tl.where(first < stop, first, 0), tl.maximum(stop, 1)
    tl.assume(first < stop)
    for key_start in range(first, stop, N):
        keys = tiles.load_keys(shared, key_start, H, D, N)
        score = tiles.scores(shared, Table, queries, keys, H, D, M, N, CONSECUTIVE)
        new_peak = tl.maximum(peak, tl.max(score, 1))
        weight = tl.exp2(score - new_peak[:, None])
        shrink = tl.exp2(peak - new_peak)
        peak, total = new_peak, total * shrink + tl.sum(weight, 1)
        weight = tiles.drop(shared, weight, start, key_start, M, N)
        output = tiles.dot(weight, keys.value, output * shrink[:, None])

    total = tl.where(total > 0, total, 1.0)
    index = start + tl.arange(0, M)
    tiles.store(Output + (row * Q * H + head) * D, index, Q, H * D, output / (total * (1 - dropout))[:, None], D)
    tl.store(LogSum + (row * Q + index) * H + head, peak + tl.log2(total), index < Q)


@kernel
def backward_queries(
    Content, Position, Gain, KeyValue, Table, WordBias, Queries, Keys, Direction, Seed, DOutput, LogSum, Mean,
    DContent, DPosition, DGain, DTable, DWordBias,
    B, Q, K, dropout,
    H: tl.constexpr, D: tl.constexpr, M: tl.constexpr, N: tl.constexpr, CONSECUTIVE: tl.constexpr,
):  # fmt: skip
    tl.static_assert(M <= 2 * N, "a band's gradient is gathered from three tiles at most")
    row, head, start = tiles.place(Q, M)
    shared = tiles.shared_inputs(KeyValue, WordBias, Queries, Keys, Direction, Seed, row, head, Q, K, dropout, H, D)
    Table += tiles.table_offset(row, head, B, Q, K, D, CONSECUTIVE)
    DTable += tiles.table_offset(row, head, B, Q, K, D, CONSECUTIVE)
    queries = tiles.load_queries(shared, Content, Position, Gain, row, head, start, H, D, M)
    upstream = tiles.load_upstream(DOutput, LogSum, Mean, row, head, start, Q, H, D, M)

    d_content = tl.zeros(queries.content.shape, tl.float32)
    d_position = tl.zeros(queries.content.shape, tl.float32)
    d_gain = tl.zeros([M], tl.float32)
    d_word_bias = tl.zeros([M], tl.float32)
    nothing = tl.zeros([M, N], queries.content.dtype)
    last, before_last = nothing, nothing
    first, stop = tiles.extent(shared.Keys, K, 0, tl.max(queries.limit), N)
    for key_start in tl.range(first, stop, N, disable_licm=M > N):  # in a tall tile, what is hoisted would spill
        keys = tiles.load_keys(shared, key_start, H, D, N)
        score = tiles.scores(shared, Table, queries, keys, H, D, M, N, CONSECUTIVE)
        _, d_score = tiles.score_gradient(shared, upstream, keys, score, start, M, N)
        other_segment, same_word = tiles.relations(queries, keys)
        d_gain += tl.sum(tl.where(other_segment, d_score, 0.0), 1)
        d_word_bias += tl.sum(tl.where(same_word, d_score, 0.0), 1)
        d_score = d_score.to(queries.content.dtype)
        d_content = tiles.dot(d_score, keys.key, d_content)
        if CONSECUTIVE:
            d_band = tiles.join_shares(d_score, last, before_last, key_start, M, N)
            d_position = tiles.band_gradient(shared, Table, DTable, queries, key_start, d_band, d_position, H, D, N)
            last, before_last = d_score, last
        else:
            pointers, valid = tiles.at_distances(shared, DTable, queries, key_start, M, N)
            tl.store(pointers, d_score, valid)

    index = start + tl.arange(0, M)
    if CONSECUTIVE:
        for extra in tl.static_range(M // N):  # the last tiles reach into bands beyond their own
            beyond = (tl.cdiv(stop, N) + extra) * N
            d_band = tiles.join_shares(nothing, last, before_last, beyond, M, N)
            d_position = tiles.band_gradient(shared, Table, DTable, queries, beyond, d_band, d_position, H, D, N)
            last, before_last = nothing, last
        tiles.store(DPosition + (row * Q * H + head) * D, index, Q, H * D, d_position, D)
    tiles.store(DContent + (row * Q * H + head) * D, index, Q, H * D, d_content, D)
    tl.store(DGain + (row * Q + index) * H + head, d_gain, index < Q)
    tl.atomic_add(DWordBias + head, tl.sum(d_word_bias), sem="relaxed")


@kernel
def backward_keys(
    Content, Position, Gain, KeyValue, Table, WordBias, Queries, Keys, Direction, Seed, DOutput, LogSum, Mean,
    DKeyValue,
    B, Q, K, dropout,
    H: tl.constexpr, D: tl.constexpr, M: tl.constexpr, N: tl.constexpr, CONSECUTIVE: tl.constexpr,
):  # fmt: skip
    row, head, key_start = tiles.place(K, N)
    shared = tiles.shared_inputs(KeyValue, WordBias, Queries, Keys, Direction, Seed, row, head, Q, K, dropout, H, D)
    Table += tiles.table_offset(row, head, B, Q, K, D, CONSECUTIVE)
    keys = tiles.load_keys(shared, key_start, H, D, N)

    # Both are transposed, because a warp-group product needs 64 rows, and a head has them where N may not.
    d_key = tl.zeros([keys.key.shape[1], N], tl.float32)
    d_value = tl.zeros([keys.key.shape[1], N], tl.float32)
    first, stop = tiles.extent(shared.Queries, Q, tl.min(keys.rank), 2**31 - 1, M)
    for start in range(first, stop, M):
        queries = tiles.load_queries(shared, Content, Position, Gain, row, head, start, H, D, M)
        upstream = tiles.load_upstream(DOutput, LogSum, Mean, row, head, start, Q, H, D, M)
        score = tiles.scores(shared, Table, queries, keys, H, D, M, N, CONSECUTIVE)
        kept, d_score = tiles.score_gradient(shared, upstream, keys, score, start, M, N)
        d_value = tiles.dot(tl.trans(upstream.d_output), kept.to(keys.key.dtype), d_value)
        d_key = tiles.dot(tl.trans(queries.content), d_score.to(keys.key.dtype), d_key)

    index = key_start + tl.arange(0, N)
    DKey = DKeyValue + (row * K * 2 * H + head) * D
    tiles.store(DKey, index, K, 2 * H * D, tl.trans(d_key), D)
    tiles.store(DKey + H * D, index, K, 2 * H * D, tl.trans(d_value), D)
