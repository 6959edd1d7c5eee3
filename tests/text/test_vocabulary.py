import random

import tokenizers

from synthformer.text.tokenizer import Tokenizer
from synthformer.text.vocabulary import train_tokenizer

WORDS = ["zero", "one", "Two,", "don't", "naïve", "три", "四", "5%", "e-mail."]


def sentences(count, seed):
    rng = random.Random(seed)
    return [" ".join(rng.choices(WORDS, k=rng.randint(1, 6))) for _ in range(count)]


def test_unseen_sentences_survive_a_round_trip_at_any_size():
    for size in (1, 40, 1000):
        tokenizer = train_tokenizer(sentences(50, 0), size)
        for text in sentences(20, 1):
            assert tokenizer.decode(tokenizer.encode(text)) == text


def test_frequent_words_become_one_piece_and_the_size_is_a_limit():
    assert len(train_tokenizer(sentences(50, 0), 1000).encode(" ".join(WORDS))) == len(WORDS)
    assert len(train_tokenizer(sentences(50, 0), 40).pieces) == 40


def test_spacing_and_composed_accents_do_not_change_the_tokens():
    tokenizer = train_tokenizer(sentences(50, 0), 40)
    assert tokenizer.encode(" one\t\u00a0nai\u0308ve \n") == tokenizer.encode("one naïve")


def test_the_same_texts_give_the_same_vocabulary():
    # Each process of a distributed run, and a resumed run, trains its own copy.
    assert len({train_tokenizer(sentences(50, 0), 45).serialised for _ in range(8)}) == 1


def test_digits_listed_as_added_tokens_keep_their_spaces():
    published = tokenizers.Tokenizer.from_str(train_tokenizer(["up 25% in 2 days"], 30).serialised)
    published.add_tokens(["2", "5"])
    tokenizer = Tokenizer(published.to_str())
    assert tokenizer.decode(tokenizer.encode("up 25% in 2 days")) == "up 25% in 2 days"
