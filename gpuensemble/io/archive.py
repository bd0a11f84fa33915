"""The container of a model file: a ZIP archive of one JSON document and numbered arrays."""

import json
import math
import zipfile
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

DOCUMENT = "model.json"
MOST_DOCUMENT_BYTES = 2**26
ARRAY_KINDS = "biufSUMm"


def write_archive(file: IO[bytes], document: Any, arrays: list[np.ndarray]) -> None:
    """The same model gives the same bytes, since entries carry no time."""
    text = json.dumps(document, allow_nan=False, separators=(",", ":")).encode()
    if len(text) > MOST_DOCUMENT_BYTES:
        raise ValueError(
            f"The model's names and parameters take {len(text):,} bytes, and a model file holds "
            f"{MOST_DOCUMENT_BYTES:,}. Use pickle."
        )
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        with archive.open(DOCUMENT, "w") as entry:
            entry.write(text)
        for number, array in enumerate(arrays):
            with archive.open(f"{number}.npy", "w", force_zip64=array.nbytes > 2**30) as entry:
                npy.write_array(entry, array, version=(1, 0), allow_pickle=False)


class TooLargeError(ValueError):
    pass


class Archive:
    def __init__(self, file: IO[bytes], max_bytes: int) -> None:
        self._archive = zipfile.ZipFile(file)
        self._arrays: dict[int, np.ndarray] = {}
        entries = self._archive.infolist()
        self._n_bytes = sum(entry.file_size for entry in entries)
        if self._n_bytes > max_bytes:
            raise TooLargeError(
                f"it unpacks to {self._n_bytes:,} bytes, and the limit is {max_bytes:,}. If you "
                "trust it, raise max_bytes (--max-bytes)."
            )
        # Only these two methods can be stopped at the size that an entry states.
        if {entry.compress_type for entry in entries} - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
            raise ValueError("it uses a compression other than Deflate")

    def document(self) -> Any:
        entry = self._archive.getinfo(DOCUMENT)
        if entry.file_size > MOST_DOCUMENT_BYTES:
            raise TooLargeError(f"its {DOCUMENT} has over {MOST_DOCUMENT_BYTES:,} bytes.")
        with self._archive.open(entry) as file:
            return json.loads(file.read(entry.file_size))

    def array(self, number: int) -> np.ndarray:
        if number not in self._arrays:
            self._arrays[number] = self._read(self._archive.getinfo(f"{number:d}.npy"))
        return self._arrays[number]

    def _read(self, entry: zipfile.ZipInfo) -> np.ndarray:
        with self._archive.open(entry) as file:
            if npy.read_magic(file) != (1, 0):
                raise ValueError(f"{entry.filename} is not of NPY version 1.0")
            shape, _, dtype = npy.read_array_header_1_0(file)
            is_plain = dtype.kind in ARRAY_KINDS and dtype.itemsize > 0
            is_plain &= max(shape, default=0) <= self._n_bytes  # an empty array's other sides
            if not is_plain or math.prod(shape) * dtype.itemsize != entry.file_size - file.tell():
                raise ValueError(f"{entry.filename} does not hold the array that it announces")
            file.seek(0)
            array = npy.read_array(file, allow_pickle=False)
        return np.asarray(array, dtype.newbyteorder("="), order="C")
