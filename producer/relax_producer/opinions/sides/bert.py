"""Runs a BERT or DistilBERT text classifier with NumPy alone, since PyTorch would add gigabytes to the install."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import cast

import numpy as np
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

from relax_core.learn.inputs.probabilities import softmax
from relax_core.task.arrays import Array
from relax_producer.opinions.sides.layers import add_and_norm, attend, gelu

FILES = ("config.json", "model.safetensors")
# Either set will do. transformers 5 writes only the second.
TOKENIZERS = (("vocab.txt", "tokenizer_config.json"), ("tokenizer.json",))
_OLD_NAMES = {"gamma": "weight", "beta": "bias"}  # of a norm's weights
_MOST_TOKENS = 128
_NUMBERS = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": "<u2"}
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
    # The file keeps what training last set. `tokens` cuts and marks the texts itself, and nothing is padded.
    tokenizer.padding = tokenizer.truncation = tokenizer.post_processor = None
    return tokenizer


def _weights(file: Path) -> Iterator[tuple[str, Array]]:
    """From a safetensors file, which is mapped into memory. Only weights that BLAS cannot use in place are copied."""
    data = np.asarray(np.memmap(file, mode="c"))
    start = 8 + int.from_bytes(data[:8].tobytes(), "little")
    if start > len(data):
        raise ValueError(f"{file.name} is cut short, or is no safetensors file")
    for name, entry in json.loads(data[8:start].tobytes()).items():
        if entry.get("dtype") in _NUMBERS:
            values = data[start:][slice(*entry["data_offsets"])].view(_NUMBERS[entry["dtype"]])
            if entry["dtype"] == "BF16":  # the upper half of a float32
                values = (values.astype(np.uint32) << 16).view(np.float32)
            module, dot, end = name.rpartition(".")
            yield module + dot + _OLD_NAMES.get(end, end), np.require(values, np.float32, "A").reshape(entry["shape"])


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
        self._marks = cast(list[int], [self._tokenizer.token_to_id(mark) for mark in ("[CLS]", "[SEP]")])
        self._weights = dict(_weights(folder / FILES[1]))
        self._small_files = [folder / name for name in (FILES[0], *TOKENIZERS[0], *TOKENIZERS[1])]

    @cached_property
    def digest(self) -> bytes:
        """Tells it from any other model, wherever its files lie. A sample of each weight is enough for that."""
        samples = (self._weights[name].ravel()[::103].tobytes() for name in sorted(self._weights))
        whole = (file.read_bytes() for file in self._small_files if file.exists())
        return hashlib.blake2b(b"".join([*whole, *samples]), digest_size=32).digest()

    def tokens(self, text: str) -> list[int]:
        first, last = self._marks
        return [first, *self._tokenizer.encode(text).ids[:_MOST_TOKENS], last]

    def classify(self, texts: Sequence[Sequence[int]]) -> Array:
        """Each text's probabilities, from its tokens. The texts lie end to end, so none is padded."""
        weights, embeddings = self._weights, f"{self._kind}.embeddings"
        starts = np.cumsum([0, *map(len, texts)])
        x = weights[f"{embeddings}.word_embeddings.weight"][np.concatenate(texts)]
        if self._kind == "bert":
            x += weights[f"{embeddings}.token_type_embeddings.weight"][0]
        positions = np.arange(len(x)) - np.repeat(starts[:-1], np.diff(starts))
        self._norm(x, weights[f"{embeddings}.position_embeddings.weight"][positions], f"{embeddings}.LayerNorm")
        layer, names = _LAYERS[self._kind]
        for number in range(self._depth):
            at = {part: f"{layer}.{number}.{name}" for part, name in zip(_PARTS, names.split(), strict=True)}
            if number < self._depth - 1:
                mixed = self._attention(x, starts, at)
            else:  # Of the last layer, only the first token is read.
                x, mixed = x[starts[:-1]], self._attention_of_first(x, starts, at)
            # The weights of attention add up to 1, so the values' bias can be added afterwards.
            mixed += weights[f"{at['value']}.bias"]
            self._norm(x, self._linear(mixed, at["merge"]), at["first norm"])
            wide = self._product(x, at["widen"])
            gelu(wide, weights[f"{at['widen']}.bias"].reshape(wide.shape[1]))
            self._norm(x, self._linear(wide, at["narrow"]), at["second norm"])
        if self._kind == "bert":
            pooled = np.tanh(self._linear(x, "bert.pooler.dense"))
        else:
            pooled = np.maximum(self._linear(x, "pre_classifier"), 0)
        return softmax(self._linear(pooled, "classifier"))

    def _attention(self, x: Array, starts: Array, at: dict[str, str]) -> Array:
        # The keys' bias would add the same to all of a query's scores, which softmax ignores.
        query = self._query(x, at)
        key, value = (self._product(x, at[part]).reshape(query.shape) for part in ("key", "value"))
        return attend(query, starts, key, value, starts).reshape(x.shape)

    def _attention_of_first(self, x: Array, starts: Array, at: dict[str, str]) -> Array:
        """With one query to a text, it is cheaper to apply the keys' and values' weights to that than to each token."""
        key, value = (self._weights[f"{at[p]}.weight"].reshape(self._heads, -1, x.shape[1]) for p in ("key", "value"))
        query = np.ascontiguousarray((self._query(x[starts[:-1]], at).swapaxes(0, 1) @ key).swapaxes(0, 1))
        tokens = x.reshape(len(x), 1, -1)
        mixed = attend(query, np.arange(len(starts)), tokens, tokens, starts)
        return np.asarray(mixed.swapaxes(0, 1) @ value.swapaxes(1, 2)).swapaxes(0, 1).reshape(len(query), -1)

    def _query(self, x: Array, at: dict[str, str]) -> Array:
        query = self._linear(x, at["query"]).reshape(len(x), self._heads, -1)
        query *= query.shape[2] ** -0.5
        return query

    def _product(self, x: Array, name: str) -> Array:
        return np.asarray(x @ self._weights[f"{name}.weight"].T)

    def _linear(self, x: Array, name: str) -> Array:
        found = self._product(x, name)
        found += self._weights[f"{name}.bias"]
        return found

    def _norm(self, x: Array, added: Array, name: str) -> None:
        # A kernel checks no bounds, so `reshape` refuses weights of the wrong size.
        scale, shift = (self._weights[f"{name}.{end}"].reshape(x.shape[1]) for end in ("weight", "bias"))
        add_and_norm(x, added.reshape(x.shape), scale, shift)
