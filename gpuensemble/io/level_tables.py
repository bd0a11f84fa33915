"""A column's table of levels as four arrays, since a million names are too many for JSON."""

from itertools import pairwise

import numpy as np

from gpuensemble.core.table import Levels
from gpuensemble.estimators.storage.tree_checks import check_array, check_indices, require

N_ARRAYS = 4
_TYPES = (str, int, float)


def to_arrays(levels: Levels) -> list[np.ndarray]:
    """Each name's type and length in bytes, all names as text, and their codes."""
    texts = [str(name).encode(errors="surrogatepass") for name in levels]
    return [
        np.array([_TYPES.index(type(name)) for name in levels], np.uint8),
        np.array(list(map(len, texts)), np.uint32),
        np.frombuffer(b"".join(texts), np.uint8),
        np.array(list(levels.values()), np.int32),
    ]


def from_arrays(
    types: np.ndarray, lengths: np.ndarray, text: np.ndarray, codes: np.ndarray
) -> Levels:
    check_array("the levels' types", types, np.uint8, None)
    check_indices("a level's type", types, len(_TYPES))
    check_array("the levels' lengths", lengths, np.uint32, len(types))
    check_array("the levels' text", text, np.uint8, int(lengths.sum(dtype=np.int64)))
    check_array("the levels' codes", codes, np.int32, len(types))
    joined, spans = text.tobytes(), pairwise([0, *np.cumsum(lengths, dtype=np.int64).tolist()])
    levels = {
        _TYPES[kind](joined[first:end].decode(errors="surrogatepass")): code
        for kind, (first, end), code in zip(types.tolist(), spans, codes.tolist(), strict=True)
    }
    require(len(levels) == len(codes), "a level is listed twice")
    return levels
