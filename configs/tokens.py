"""What the tokenizer, the shards and the model agree on about tokens."""

from dataclasses import dataclass

# `tok_id` numbers words from 1. These tokens belong to no word.
MARKER_TOK_ID = 0
CONTROL_TOK_ID = -1

# Segment ids: memory, the reuse half and A; then B; then <cls>.
SEGMENT_A, SEGMENT_B, SEGMENT_CLS = 0, 1, 2

UNSEEN = 2**30  # the rank of padding and of empty memory slots


@dataclass(frozen=True)
class SpecialIds:
    """The ids of the tokens that no text yields."""

    pad: int
    sep: int
    cls: int
    eod: int
    marker: int
    cls_first: bool = False  # as in BERT; XLNet ends on it
