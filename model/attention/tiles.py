"""What the three kernels in `kernels.py` share: loading a tile, and its scores, dropout and gradient."""

from collections import namedtuple

import triton
import triton.language as tl

LOG2_E = tl.constexpr(1.4426950408889634)  # scores are kept in base 2, the GPU's native exponential
SCAN = tl.constexpr(512)
PAD = tl.constexpr(128)  # `Queries` and `Keys` are padded to whole tiles, and so need no masks
SEGMENTS = tl.constexpr(4)  # a token's tag is its word times this, plus its segment

Shared = namedtuple("Shared", "KeyValue Queries Keys word_bias direction seed dropout Q K")
QueryTile = namedtuple("QueryTile", "start content by_position gain limit tag position last")
KeyTile = namedtuple("KeyTile", "start key value rank tag")
Upstream = namedtuple("Upstream", "d_output log_sum mean")


@triton.jit
def scores(
    shared, Table, queries, keys,
    H: tl.constexpr, D: tl.constexpr, M: tl.constexpr, N: tl.constexpr, CONSECUTIVE: tl.constexpr,
):  # fmt: skip
    if CONSECUTIVE:
        # The tile spans M + N − 1 distances, in bands of N. Each query takes its own N, and turns them into place.
        shift = lag(keys.start, M)
        by_distance = band_scores(shared, Table, queries, keys.start + M, H, D, N)
        for band in tl.static_range(M // N - 1, -1, -1):
            nearer = band_scores(shared, Table, queries, keys.start + band * N, H, D, N)
            by_distance = tl.where(tl.arange(0, N)[None, :] >= (shift - band * N)[:, None], nearer, by_distance)
        by_key = rotate(by_distance, shift)
    else:
        pointers, valid = at_distances(shared, Table, queries, keys.start, M, N)
        by_key = tl.load(pointers, valid, 0.0)

    other_segment, same_word = relations(queries, keys)
    score = dot(queries.content, tl.trans(keys.key), None) + by_key
    score += tl.where(other_segment, queries.gain[:, None], 0.0) + tl.where(same_word, shared.word_bias, 0.0)
    visible = keys.rank[None, :] <= queries.limit[:, None]
    return tl.where(visible, score * LOG2_E, -float("inf"))


@triton.jit
def relations(queries, keys):
    """Which pairs are in different segments, and which in one word."""
    difference = (queries.tag[:, None] ^ keys.tag[None, :]).to(tl.uint32)
    return difference % SEGMENTS != 0, difference < SEGMENTS


@triton.jit
def score_gradient(shared, upstream, keys, score, start, M: tl.constexpr, N: tl.constexpr):
    """The weights that met the values, and the gradient of the scores."""
    weight = tl.exp2(score - upstream.log_sum[:, None])
    kept = drop(shared, weight * (1 / (1 - shared.dropout)), start, keys.start, M, N)
    return kept, kept * dot(upstream.d_output, tl.trans(keys.value), None) - weight * upstream.mean[:, None]


@triton.jit
def drop(shared, weight, start, key_start, M: tl.constexpr, N: tl.constexpr):
    """The mask is a function of the pair alone, so that any tile of either pass draws the same."""
    if shared.dropout > 0:
        # One Philox call serves eight keys: the four pairs among 32 that a thread holds after a matrix product.
        query = tl.broadcast_to((start + tl.arange(0, M))[:, None], (M, N // 8))
        group = tl.broadcast_to((key_start // 8 + tl.arange(0, N // 8))[None, :], (M, N // 8))
        # The seed goes into the counter. As the key, its schedule would take twenty registers.
        seed = tl.broadcast_to(shared.seed, (M, N // 8))
        a, b, c, d = tl.philox(0, query, group, seed.to(tl.int32), (seed >> 32).to(tl.int32))
        words = tl.join(tl.join(a, b), tl.join(c, d)).reshape(M, N // 32, 4, 4).permute(0, 1, 3, 2)
        noise = tl.join(words & 0xFFFF, words >> 16).reshape(M, N)
        weight = tl.where(noise >= (shared.dropout * 2**16 + 0.5).to(tl.uint32), weight, 0.0)
    return weight


@triton.jit
def lag(key_start, M: tl.constexpr):
    """How far each consecutive query stands before the tile's last."""
    # Always zero. Without it, the compiler works out every cell's index before the loop, and spills them all.
    opaque_zero = key_start >> 31
    return M - 1 + opaque_zero - tl.arange(0, M)


@triton.jit
def rotate(tile, shift):
    """Each row, moved left by its own shift."""
    return tl.gather(tile, (tl.arange(0, tile.shape[1])[None, :] + shift[:, None]) & (tile.shape[1] - 1), 1)


@triton.jit
def join_shares(d_score, last, before_last, key_start, M: tl.constexpr, N: tl.constexpr):
    """A band's gradient, from all the tiles that used it. Each band then costs one round of atomic adds."""
    shift, column = lag(key_start, M), tl.arange(0, N)[None, :]
    earlier = last if M == N else tl.where(column < (2 * N - shift)[:, None], last, before_last)
    return rotate(tl.where(column < (N - shift)[:, None], d_score, earlier), -shift)


@triton.jit
def band_rows(shared, queries, key_start, N: tl.constexpr):
    """The position keys between the tile's last query and N keys."""
    return shared.K - 1 + shared.direction * (key_start - queries.last + tl.arange(0, N))


@triton.jit
def band_scores(shared, Table, queries, key_start, H: tl.constexpr, D: tl.constexpr, N: tl.constexpr):
    band = load(Table, band_rows(shared, queries, key_start, N), 2 * shared.K - 1, H * D, D)
    return dot(queries.by_position, tl.trans(band), None).to(band.dtype)


@triton.jit
def band_gradient(
    shared, Table, DTable, queries, key_start, d_band, d_position, H: tl.constexpr, D: tl.constexpr, N: tl.constexpr
):
    """Adds a band's gradient into the table's, and returns the queries' so far."""
    rows = band_rows(shared, queries, key_start, N)
    d_position = dot(d_band, load(Table, rows, 2 * shared.K - 1, H * D, D), d_position)
    pointers, valid = addresses(DTable, rows, 2 * shared.K - 1, H * D, D)
    tl.atomic_add(pointers, tl.trans(dot(tl.trans(queries.by_position), d_band, None)), valid, sem="relaxed")
    return d_position


@triton.jit
def at_distances(shared, Table, queries, key_start, M: tl.constexpr, N: tl.constexpr):
    """Where scattered queries' position scores for a tile of keys are, and which cells are real."""
    query, key = queries.start + tl.arange(0, M), key_start + tl.arange(0, N)
    at_key_0 = query * padded_count(2 * shared.K - 1) + shared.K - 1 - shared.direction * queries.position
    pointers = Table + (at_key_0[:, None] + shared.direction * key[None, :])
    return pointers, (query < shared.Q)[:, None] & (key < shared.K)[None, :]


@triton.jit
def table_offset(row, head, B, Q, K, D: tl.constexpr, CONSECUTIVE: tl.constexpr):
    return head * D if CONSECUTIVE else (head.to(tl.int64) * B + row) * Q * padded_count(2 * K - 1)


@triton.jit
def place(count, EDGE: tl.constexpr):
    """This program's row, head and first index. Rows share the grid's first axis, as the others end at 65,535."""
    per_row = tl.cdiv(count, EDGE)
    return (tl.program_id(0) // per_row).to(tl.int64), tl.program_id(1), tl.program_id(0) % per_row * EDGE


@triton.jit
def extent(Vector, count, low, high, EDGE: tl.constexpr):
    """From the first tile to the last entry with a value in [low, high]. Loops skip the hidden tiles outside."""
    first, stop = tl.cast(count, tl.int32), tl.cast(0, tl.int32)
    for start in range(0, count, SCAN):
        index = start + tl.arange(0, SCAN)
        value = tl.load(Vector + index, index < count, -1)
        inside = (value >= low) & (value <= high)
        first = tl.minimum(first, tl.min(tl.where(inside, index, count)))
        stop = tl.maximum(stop, tl.max(tl.where(inside, index + 1, 0)))
    return first // EDGE * EDGE, stop


@triton.jit
def padded_count(count):
    return tl.cdiv(count, PAD) * PAD


@triton.jit
def shared_inputs(
    KeyValue, WordBias, Queries, Keys, Direction, Seed, row, head, Q, K, dropout, H: tl.constexpr, D: tl.constexpr
):
    return Shared(
        KeyValue + (row * K * 2 * H + head) * D,
        Queries + row * 3 * padded_count(Q),
        Keys + row * 2 * padded_count(K),
        tl.load(WordBias + head).to(tl.float32),
        tl.load(Direction + row).to(tl.int32),
        tl.load(Seed) + row * H + head,
        tl.cast(dropout, tl.float32),
        Q,
        K,
    )


@triton.jit
def load_queries(shared, Content, Position, Gain, row, head, start, H: tl.constexpr, D: tl.constexpr, M: tl.constexpr):
    index, Q = start + tl.arange(0, M), shared.Q
    Positions = shared.Queries + 2 * padded_count(Q)
    return QueryTile(
        start,
        load(Content + (row * Q * H + head) * D, index, Q, H * D, D),
        load(Position + (row * Q * H + head) * D, index, Q, H * D, D),
        tl.load(Gain + row * Q * H + head + index * H, index < Q, 0).to(tl.float32),
        tl.load(shared.Queries + index),
        tl.load(shared.Queries + padded_count(Q) + index),
        tl.load(Positions + index),
        tl.load(Positions) + start + M - 1,
    )


@triton.jit
def load_keys(shared, start, H: tl.constexpr, D: tl.constexpr, N: tl.constexpr):
    index = start + tl.arange(0, N)
    return KeyTile(
        start,
        load(shared.KeyValue, index, shared.K, 2 * H * D, D),
        load(shared.KeyValue + H * D, index, shared.K, 2 * H * D, D),
        tl.load(shared.Keys + index),
        tl.load(shared.Keys + padded_count(shared.K) + index),
    )


@triton.jit
def load_upstream(DOutput, LogSum, Mean, row, head, start, Q, H: tl.constexpr, D: tl.constexpr, M: tl.constexpr):
    index = start + tl.arange(0, M)
    return Upstream(
        load(DOutput + (row * Q * H + head) * D, index, Q, H * D, D),
        tl.load(LogSum + row * Q * H + head + index * H, index < Q, 0),
        tl.load(Mean + row * Q * H + head + index * H, index < Q, 0),
    )


@triton.jit
def addresses(Base, index, count, stride, D: tl.constexpr):
    """Some rows of a matrix, widened to a size that tensor cores take, and which cells are real."""
    column = tl.arange(0, _padded(D))
    return Base + index[:, None] * stride + column[None, :], ((index >= 0) & (index < count))[:, None] & (column < D)


@triton.constexpr_function
def _padded(size):
    return max(16, triton.next_power_of_2(size))


@triton.jit
def load(Base, index, count, stride, D: tl.constexpr):
    pointers, valid = addresses(Base, index, count, stride, D)
    return tl.load(pointers, valid, 0.0)


@triton.jit
def store(Base, index, count, stride, value, D: tl.constexpr):
    pointers, valid = addresses(Base, index, count, stride, D)
    tl.store(pointers, value, valid)


@triton.jit
def dot(left, right, total):
    # "ieee" only affects fp32, which would otherwise be rounded to TF32.
    return tl.dot(left.to(right.dtype), right, total, input_precision="ieee")
