"""What the three kernels in `kernels.py` share: loading a tile, and its scores, dropout and gradient."""

from collections import namedtuple

import triton
import triton.language as tl

from cwsxlnet.configs import tokens

LOG2_E = tl.constexpr(1.4426950408889634)  # scores are kept in base 2, the GPU's native exponential
UNSEEN = tl.constexpr(tokens.UNSEEN)
SCAN = tl.constexpr(512)

Shared = namedtuple("Shared", "KeyValue Table Keys word_bias direction seed")
QueryTile = namedtuple("QueryTile", "content by_position gain position limit segment tok_id")
KeyTile = namedtuple("KeyTile", "key value rank segment tok_id")
Upstream = namedtuple("Upstream", "d_output log_sum mean")


@triton.jit
def scores(
    shared, queries, keys, key_start, K, H: tl.constexpr, D: tl.constexpr, T: tl.constexpr, CONSECUTIVE: tl.constexpr
):
    score = dot(queries.content, tl.trans(keys.key), None)
    lag, last, width = spread(queries, T, CONSECUTIVE)
    for band_start in range(0, 1 if CONSECUTIVE else width, 2 * T):
        band = load(shared.Table, distances(shared, key_start - last + band_start, K, 2 * T), 2 * K - 1, H * D, D)
        by_distance = dot(queries.by_position, tl.trans(band), None).to(band.dtype)
        column = tl.arange(0, T)[None, :] + lag[:, None] - band_start
        score += tl.gather(by_distance, column, 1) if CONSECUTIVE else gather_or_zero(by_distance, column)

    other_segment = queries.segment[:, None] != keys.segment[None, :]
    same_word = (queries.tok_id[:, None] == keys.tok_id[None, :]) & (keys.tok_id > 0)[None, :]
    score += tl.where(other_segment, queries.gain[:, None], 0.0) + tl.where(same_word, shared.word_bias, 0.0)
    visible = keys.rank[None, :] <= queries.limit[:, None]
    return tl.where(visible, score * LOG2_E, -float("inf")), other_segment, same_word


@triton.jit
def spread(queries, T: tl.constexpr, CONSECUTIVE: tl.constexpr):
    """How far each query stands before the tile's last, where that is, and how many position keys they need."""
    if CONSECUTIVE:
        return T - 1 - tl.arange(0, T), tl.min(queries.position) + T - 1, 2 * T
    else:  # noqa: RET505 (Triton would compile what follows a return)
        last = tl.max(queries.position)
        return last - queries.position, last, last - tl.min(queries.position) + T


@triton.jit
def gather_or_zero(tile, column):
    inside = (column >= 0) & (column < tile.shape[1])
    return tl.where(inside, tl.gather(tile, tl.where(inside, column, 0), 1), 0.0).to(tile.dtype)


@triton.jit
def score_gradient(shared, upstream, keys, score, start, key_start, K, dropout, T: tl.constexpr, DROPOUT: tl.constexpr):
    """The weights that met the values, and the gradient of the scores."""
    weight = tl.exp2(score - upstream.log_sum[:, None])
    kept = weight
    if DROPOUT:
        kept = tl.where(keep(shared, start, key_start, K, dropout, T), weight * (1 / (1 - dropout)), 0.0)
    return kept, kept * dot(upstream.d_output, tl.trans(keys.value), None) - weight * upstream.mean[:, None]


@triton.jit
def keep(shared, start, key_start, K, dropout, T: tl.constexpr):
    """A function of the pair alone, so that the backward pass draws the same. One Philox call serves four keys."""
    counter = (start + tl.arange(0, T))[:, None] * tl.cdiv(K, 4) + key_start // 4 + tl.arange(0, T // 4)[None, :]
    a, b, c, d = tl.rand4x(shared.seed, counter)
    return tl.interleave(tl.interleave(a >= dropout, b >= dropout), tl.interleave(c >= dropout, d >= dropout))


@triton.jit
def distances(shared, offset, K, WIDTH: tl.constexpr):
    """The rows of the position table for key − query = offset, offset + 1, ..."""
    return K - 1 + shared.direction * (offset + tl.arange(0, WIDTH))


@triton.jit
def visible_keys(shared, queries, K, T: tl.constexpr):
    return extent(shared.Keys, K, 0, tl.max(queries.limit), T)


@triton.jit
def extent(Vector, count, low, high, T: tl.constexpr):
    """From the first tile to the last entry with a value in [low, high]. Loops skip the hidden tiles outside."""
    first, stop = tl.cast(count, tl.int32), tl.cast(0, tl.int32)
    for start in range(0, count, SCAN):
        index = start + tl.arange(0, SCAN)
        value = tl.load(Vector + index, index < count, -1)
        inside = (value >= low) & (value <= high)
        first = tl.minimum(first, tl.min(tl.where(inside, index, count)))
        stop = tl.maximum(stop, tl.max(tl.where(inside, index + 1, 0)))
    return first // T * T, stop


@triton.jit
def shared_inputs(KeyValue, Table, WordBias, Keys, Direction, Seed, row, head, K, H: tl.constexpr, D: tl.constexpr):
    return Shared(
        KeyValue + (row * K * 2 * H + head) * D,
        Table + head * D,
        Keys + row * 3 * K,
        tl.load(WordBias + head).to(tl.float32),
        tl.load(Direction + row).to(tl.int32),
        tl.load(Seed) + row * H + head,
    )


@triton.jit
def load_queries(
    Content, Position, Gain, Queries, row, head, start, Q, H: tl.constexpr, D: tl.constexpr, T: tl.constexpr
):
    index = start + tl.arange(0, T)
    Vectors = Queries + row * 4 * Q
    return QueryTile(
        load(Content + (row * Q * H + head) * D, index, Q, H * D, D),
        load(Position + (row * Q * H + head) * D, index, Q, H * D, D),
        tl.load(Gain + (row * Q + index) * H + head, index < Q, 0).to(tl.float32),
        tl.load(Vectors + tl.minimum(index, Q - 1)),  # spare rows stand on the last query, to keep the band narrow
        tl.load(Vectors + Q + index, index < Q, -1),
        tl.load(Vectors + 2 * Q + index, index < Q, 0),
        tl.load(Vectors + 3 * Q + index, index < Q, 0),
    )


@triton.jit
def load_keys(shared, start, K, H: tl.constexpr, D: tl.constexpr, T: tl.constexpr):
    index = start + tl.arange(0, T)
    return KeyTile(
        load(shared.KeyValue, index, K, 2 * H * D, D),
        load(shared.KeyValue + H * D, index, K, 2 * H * D, D),
        tl.load(shared.Keys + index, index < K, UNSEEN),
        tl.load(shared.Keys + K + index, index < K, 0),
        tl.load(shared.Keys + 2 * K + index, index < K, 0),
    )


@triton.jit
def load_upstream(DOutput, LogSum, Mean, row, head, start, Q, H: tl.constexpr, D: tl.constexpr, T: tl.constexpr):
    index = start + tl.arange(0, T)
    return Upstream(
        load(DOutput + (row * Q * H + head) * D, index, Q, H * D, D),
        tl.load(LogSum + (row * Q + index) * H + head, index < Q, 0),
        tl.load(Mean + (row * Q + index) * H + head, index < Q, 0),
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
