"""A training sequence as a person can read it."""

from itertools import groupby

from cwsxlnet.preprocess.tokenizer import AnyVocabulary
from cwsxlnet.shards.format import Ints
from cwsxlnet.shards.lanes import Batch


def render_sequence(vocabulary: AnyVocabulary, batch: Batch, row: int, guess_P: Ints | None = None) -> str:
    """Words between spaces, and targets in ⟦⟧; with a wrong guess, ⟦truth→guess⟧."""
    ids, tok_id = batch.ids_BL[row], batch.tok_id_BL[row].tolist()
    target_positions = batch.position_BP[row][batch.used_BP[row]].tolist()
    slot_of = {position: slot for slot, position in enumerate(target_positions)}

    def word_at(position: int) -> int:
        """A token outside any word, such as <sep>, stands alone."""
        return int(tok_id[position]) if tok_id[position] > 0 else -position

    words = []
    for _, group in groupby(range(len(ids)), word_at):
        positions = list(group)
        word = vocabulary.decode(ids[positions].tolist())
        if positions[0] in slot_of:
            guess = word if guess_P is None else vocabulary.decode(guess_P[[slot_of[p] for p in positions]].tolist())
            word = f"⟦{word}⟧" if guess == word else f"⟦{word}→{guess}⟧"
        words.append(word.replace(" ", "␣").replace("\n", "↵"))
    return " ".join(words)
