"""Word by word, a long text gets the ids that its tokenizer gives it."""

from functools import cache

import pytest
import transformers
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import AddedToken, Tokenizer, models, normalizers, pre_tokenizers, trainers

from ontogeny._data.text import tokenizer as own
from ontogeny._data.text.lexicon import Lexicon, plain_ids
from ontogeny._data.text.passages import passages_of
from tests.tiny import TEXT

CUTS = {
    "bytes": lambda: pre_tokenizers.ByteLevel(add_prefix_space=False),
    "bytes after a space": pre_tokenizers.ByteLevel,
    "bert": pre_tokenizers.BertPreTokenizer,
    "metaspace": pre_tokenizers.Metaspace,
}


def trained(cut, *added, prepended=""):
    backend = Tokenizer(models.BPE(unk_token="?"))
    backend.pre_tokenizer = cut
    if prepended:
        backend.normalizer = normalizers.Prepend(prepended)
    trainer = trainers.BpeTrainer(vocab_size=200, special_tokens=["?", "</s>"], show_progress=False)
    backend.train_from_iterator([TEXT, "a  b \n\n  c"], trainer)
    backend.add_tokens(list(added))
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, eos_token="</s>")


@cache
def lexicon_for(name):
    return (backend := trained(CUTS[name](), "  ")), Lexicon.suiting(backend, [TEXT])


pieces = st.sampled_from(
    ["the", "class", " ", " ", "\n", "\t", "\xa0", ".", "'s", "é", "\u0301", "</s>", "1"]
)


@pytest.mark.parametrize("name", CUTS)
@given(st.lists(st.lists(pieces).map("".join), min_size=1, max_size=3))
def test_any_text_gets_the_tokenizers_own_ids(name, texts):
    backend, lexicon = lexicon_for(name)
    assert [each.tolist() for each in lexicon.ids(texts)] == plain_ids(backend, texts)


def test_a_tokenizer_whose_tokens_may_span_words_is_asked_directly():
    for backend in (
        trained(None),
        trained(CUTS["bytes"](), "New York"),
        trained(CUTS["bytes"](), AddedToken("<end>", rstrip=True)),
        trained(CUTS["bytes"](), prepended="x"),
    ):
        assert Lexicon.suiting(backend, ["a b"]) is None


def test_a_long_corpus_keeps_its_documents_apart(monkeypatch):
    tokenizer, passages = own.Tokenizer(lexicon_for("bytes")[0]), list(passages_of(TEXT.split("\n")))
    expected, asked, ids = tokenizer.encode(passages), [], Lexicon.ids
    monkeypatch.setattr(own, "_CHARACTERS_AT_ONCE", 1000)
    monkeypatch.setattr(Lexicon, "ids", lambda self, texts: asked.append(texts) or ids(self, texts))
    assert tokenizer.encode(passages).tolist() == expected.tolist() and len(asked) > 10
