"""Runs a BERT or DistilBERT text classifier with NumPy alone, since PyTorch would add gigabytes to the install."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import groupby
from pathlib import Path

import ml_dtypes  # noqa: F401  It gives NumPy the type bfloat16.
import numpy as np
from safetensors.numpy import load_file
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

from relax_core.learn.inputs.probabilities import softmax
from relax_core.task.arrays import Array

FILES = ("config.json", "model.safetensors")
# Either set will do. transformers 5 writes only the second.
TOKENIZERS = (("vocab.txt", "tokenizer_config.json"), ("tokenizer.json",))
_OLD_NAMES = {"gamma": "weight", "beta": "bias"}  # of a norm's weights
_MOST_TOKENS, _TOKENS_AT_ONCE = 128, 1024
# Where each architecture keeps a layer's weights, by what they are for.
_PARTS = ("query", "key", "value", "merge", "first norm", "widen", "narrow", "second norm")
_LAYERS = {
    "distilbert": (
        "distilbert.transformer.layer",
        "attention.q_lin attention.k_lin attention.v_lin attention.out_lin sa_layer_norm "
        "ffn.lin1 ffn.lin2 output_layer_norm",
    ),
    "bert": (
        "bert.encoder.layer",
        "attention.self.query attention.self.key attention.self.value attention.output.dense "
        "attention.output.LayerNorm intermediate.dense output.dense output.LayerNorm",
    ),
}


def _tokenizer(folder: Path) -> Tokenizer:
    (words, settings), (whole,) = ([folder / name for name in names] for names in TOKENIZERS)
    if words.exists() and settings.exists():
        tokenizer = Tokenizer(models.WordPiece(words))
        lowercase = json.loads(settings.read_bytes()).get("do_lower_case", True)
        tokenizer.normalizer = normalizers.BertNormalizer(lowercase=lowercase)
        tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
        return tokenizer
    if not whole.exists():
        raise ValueError(f"it has neither {whole.name}, nor {words.name} with {settings.name}")
    tokenizer = Tokenizer.from_file(whole)
    # The file keeps what training last set. `classify` cuts and marks the texts itself, and has no mask for padding.
    tokenizer.padding = tokenizer.truncation = tokenizer.post_processor = None
    return tokenizer


def _weights(file: Path) -> Iterator[tuple[str, Array]]:
    for name, values in load_file(file).items():
        start, dot, end = name.rpartition(".")
        yield start + dot + _OLD_NAMES.get(end, end), values.astype(np.float32, copy=False)


class Classifier:
    """From a folder in Hugging Face's layout. A file that is missing or of another kind raises its library's error."""

    def __init__(self, folder: Path) -> None:
        config = json.loads((folder / FILES[0]).read_bytes())
        self._kind = config["model_type"]
        if self._kind not in _LAYERS or config.get("hidden_act", config.get("activation")) != "gelu":
            raise ValueError(f"it is {self._kind}, and only BERT and DistilBERT with GELU can be run")
        self.classes: list[str] = [config["id2label"][str(k)] for k in range(len(config["id2label"]))]
        self._heads = config.get("n_heads") or config["num_attention_heads"]
        self._depth = config.get("n_layers") or config["num_hidden_layers"]
        self._tokenizer = _tokenizer(folder).compile()
        self._weights = dict(_weights(folder / FILES[1]))

    @cached_property
    def digest(self) -> bytes:
        """Tells it from any other model, wherever its files lie. A sample of each weight is enough for that."""
        samples = (self._weights[name].ravel()[::101].tobytes() for name in sorted(self._weights))
        return hashlib.blake2b(b"".join([repr(self.classes).encode(), *samples]), digest_size=32).digest()

    def classify(self, texts: Sequence[str]) -> Iterator[tuple[list[int], Array]]:
        """In batches: positions among the texts, and their probabilities. Each is of one length, so needs no mask."""
        first, last = map(self._tokenizer.token_to_id, ("[CLS]", "[SEP]"))
        tokens = [[first, *encoded.ids[:_MOST_TOKENS], last] for encoded in self._tokenizer.encode_batch(list(texts))]
        for length, same in groupby(sorted(range(len(texts)), key=lambda k: len(tokens[k])), lambda k: len(tokens[k])):
            rows, step = list(same), _TOKENS_AT_ONCE // length
            for batch in (rows[at : at + step] for at in range(0, len(rows), step)):
                yield batch, self._forward(np.array([tokens[k] for k in batch]))

    def _forward(self, tokens: Array) -> Array:
        weights, start = self._weights, f"{self._kind}.embeddings"
        x = weights[f"{start}.word_embeddings.weight"][tokens]
        x += weights[f"{start}.position_embeddings.weight"][: tokens.shape[1]]
        if self._kind == "bert":
            x += weights[f"{start}.token_type_embeddings.weight"][0]
        x = self._norm(x, f"{start}.LayerNorm")
        for number in range(self._depth):
            # Of the last layer, only the first token is read.
            x = self._layer(x, x[:, :1] if number == self._depth - 1 else x, number)
        if self._kind == "bert":
            pooled = np.tanh(self._linear(x, "bert.pooler.dense"))
        else:
            pooled = np.maximum(self._linear(x, "pre_classifier"), 0)
        return softmax(self._linear(pooled, "classifier")[:, 0])

    def _layer(self, x: Array, asking: Array, number: int) -> Array:
        start, names = _LAYERS[self._kind]
        at = {part: f"{start}.{number}.{name}" for part, name in zip(_PARTS, names.split(), strict=True)}
        query, key, value = (
            self._linear(source, at[part]).reshape(*source.shape[:2], self._heads, -1).swapaxes(1, 2)
            for source, part in ((asking, "query"), (x, "key"), (x, "value"))
        )
        scores = query @ key.swapaxes(2, 3) * query.shape[3] ** -0.5
        scores = np.exp(scores - scores.max(axis=3, keepdims=True))
        mixed = (scores / scores.sum(axis=3, keepdims=True) @ value).swapaxes(1, 2).reshape(asking.shape)
        x = self._norm(asking + self._linear(mixed, at["merge"]), at["first norm"])
        wide = self._linear(x, at["widen"])
        # GELU by tanh, which is within 0.001 of the exact form and several times quicker.
        wide *= 0.5 + 0.5 * np.tanh(wide * (0.7978846 + 0.0356774 * wide * wide))
        return self._norm(x + self._linear(wide, at["narrow"]), at["second norm"])

    def _linear(self, x: Array, name: str) -> Array:
        flat: Array = x.reshape(-1, x.shape[2]) @ self._weights[f"{name}.weight"].T
        flat += self._weights[f"{name}.bias"]
        return flat.reshape(*x.shape[:2], -1)

    def _norm(self, x: Array, name: str) -> Array:
        x = x - x.mean(axis=2, keepdims=True)
        x /= np.sqrt(np.square(x).mean(axis=2, keepdims=True) + 1e-12)
        return np.asarray(x * self._weights[f"{name}.weight"] + self._weights[f"{name}.bias"])
