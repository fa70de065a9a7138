"""Gensim 3.8."""

from gensim.models import KeyedVectors, Word2Vec
from habit import show

model = Word2Vec([list("aaabbc")], size=4, iter=2, min_count=1, workers=1)
vectors = model.wv
show("sizes", lambda: [vectors.syn0.shape, model.epochs, vectors.index2word])
show(
    "vocab",
    lambda: [
        sorted(vectors.vocab),
        vectors.vocab["b"].index,
        vectors.vocab["b"].count,
        "z" in vectors.vocab,
    ],
)
show("of the model", lambda: [model["a"].shape, "a" in model, len(model.most_similar("a"))])
vectors.save_word2vec_format("vectors.txt")
show("loaded", lambda: len(KeyedVectors.load_word2vec_format("vectors.txt").wv.vocab))
