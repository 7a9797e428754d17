import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.testing import assert_close

from cwsxlnet.configs.settings import FinetuneSettings
from cwsxlnet.model import costs
from cwsxlnet.model.attention.pattern import Keys, Pattern
from cwsxlnet.model.encoder import Sequences, sinusoids
from cwsxlnet.model.heads import ClassifierNetwork
from cwsxlnet.model.word_vectors import WordVectors, word_keys
from tests.model.cases import VOCABULARY, random_batch, random_model, randomise

WORDS = st.lists(st.integers(0, 2), min_size=1, max_size=4).map(tuple)


def as_row(words):
    ids = torch.tensor([[token for word in words for token in word]])
    return ids, torch.tensor([[7 + number for number, word in enumerate(words) for _ in word]])


@settings(max_examples=50)
@given(known=st.lists(WORDS, unique=True, max_size=40), text=st.lists(WORDS, min_size=1, max_size=12))
def test_the_table_is_a_dictionary_of_words(known, text):
    table, vectors = WordVectors(1, 1), {word: 1.0 + number for number, word in enumerate(known)}
    nn.init.ones_(table.projection.weight)
    keys = [word_keys(*as_row([word]))[0, 0] for word in known]
    table.fill(torch.tensor(keys, dtype=torch.int64), torch.tensor(list(vectors.values()))[:, None])
    ids, tok_id = as_row(text)
    assert table(ids, tok_id).flatten().tolist() == [vectors.get(word, 0) for word in text for _ in word]
    assert not table(ids, torch.zeros_like(tok_id)).any() and not table(ids, torch.full_like(tok_id, -1)).any()


def test_a_full_table_finds_its_words():
    ids = torch.randint(4000, (100_000, 3), generator=torch.Generator().manual_seed(0)).unique(dim=0)
    keys, table = word_keys(ids, torch.ones_like(ids))[:, 0], WordVectors(1, 1)
    table.fill(keys, torch.ones(len(keys), 1))
    assert len(keys.unique()) > len(keys) - 10 and torch.equal(table.key_W[table.rows(keys[None])[0]], keys)


def test_saved_tables_keep_their_keys():
    prime = 2**31 - 1
    key = 1 + sum(pow(token * 1_000_003 + place * 998_244_353, 3, prime) for place, token in [(1, 13_999), (2, 5)])
    assert word_keys(*as_row([(9,), (13_999, 5)]))[0, 1:].tolist() == [key, key]


@torch.no_grad()
def test_pre_norm_is_the_usual_formula():
    model, (sequences, _, _) = random_model("reference", pre_norm=True, word_dimensions=4), random_batch(0)
    encoder, keys = (
        model.encoder,
        Keys(sequences.rank_BL, sequences.segment_BL, sequences.tok_id_BL, sequences.direction_B),
    )
    x = encoder.embedding(sequences.ids_BL)
    for layer in encoder.layers:
        read, feed = layer.attention_norm(x), layer.feed_forward
        x = x + layer.attention(read, read, None, sinusoids(14, 16, x.device), [Pattern.content(keys, 14)])
        x = x + feed.contract(nn.functional.gelu(feed.expand(feed.input_norm(x))))
    assert_close(encoder(sequences)[0], encoder.final_norm(x))
    assert costs.parameters(encoder.settings, VOCABULARY) == sum(map(torch.numel, model.parameters()))


@torch.no_grad()
def test_the_mean_head_reads_only_the_text():
    model = random_model("reference").encoder.settings
    network = randomise(ClassifierNetwork(model, FinetuneSettings(head="mean"), VOCABULARY, 3), 0).eval()
    sequences, _, _ = random_batch(0)
    states = [
        row[tok_id > 0].mean(0) for row, tok_id in zip(network.encoder(sequences)[0], sequences.tok_id_BL, strict=True)
    ]
    assert_close(network(sequences), network.head.output(torch.stack(states)))


@torch.no_grad()
def test_word_dropout_hides_whole_words_and_only_in_training():
    model = random_model("reference").encoder.settings
    network = randomise(ClassifierNetwork(model, FinetuneSettings(head="mean", word_dropout=0.5), VOCABULARY, 3), 0)
    ids, tok_id = as_row([(1, 2), (3,), (4, 5, 6)] * 40)
    sequences = Sequences(ids, tok_id, torch.zeros_like(ids), torch.zeros_like(ids), torch.ones(1, dtype=torch.long))
    seen = []
    network.encoder.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].rank_BL == 0))
    torch.manual_seed(0)
    network.train()(sequences), network.eval()(sequences)
    kept, dropped = set(tok_id[seen[0]].tolist()), set(tok_id[~seen[0]].tolist())
    assert not kept & dropped and 40 < len(dropped) < 80 and seen[0][0, 0] and seen[1].all()
