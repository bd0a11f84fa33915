"""Saving and loading models, with no pickle."""

import os
from pathlib import Path
from typing import Any

from sklearn.utils.validation import check_is_fitted

from gpuensemble.estimators.storage.estimator_checks import check_estimator
from gpuensemble.estimators.storage.migrations import FORMAT_VERSION, check_format
from gpuensemble.estimators.storage.tree_checks import CodeRanges, check_count, require
from gpuensemble.io.archive import Archive, TooLargeError, write_archive
from gpuensemble.io.atomic import replacing
from gpuensemble.io.decoding import Decoder
from gpuensemble.io.encoding import Encoder

MAX_BYTES = 2**31
_FORMAT = "gpuensemble-model"


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted model to one file of arrays and JSON, which `load` opens.

    Parameters
    ----------
    model : estimator
        A fitted estimator of gpuensemble. Its members must be of gpuensemble too, but for
        stacking's default final estimator, and scikit-learn's trees in bagging or AdaBoost.
    path : str or path-like
        The file to write. An existing file is replaced only once the new one is complete.

    Raises
    ------
    ValueError
        If the model is a search, or has any other member, or has a function as a parameter. The
        message names it.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from gpuensemble import RandomForestClassifier, load, save
    >>> X, y = load_iris(return_X_y=True)
    >>> forest = RandomForestClassifier(n_estimators=20, random_state=0).fit(X, y)
    >>> save(forest, "forest.gpe")
    >>> load("forest.gpe")
    RandomForestClassifier(n_estimators=20, random_state=0)
    """
    if hasattr(model, "best_estimator_"):
        raise ValueError("A model file holds no search. Save its best_estimator_, or use pickle.")
    encoder = Encoder()
    encoder.encoded(model, "the model")
    check_is_fitted(model)
    code_ranges: CodeRanges = {}
    for estimator in encoder.originals:  # so that a file which is written will open
        check_estimator(estimator, code_ranges)
    document = {"format": _FORMAT, "version": FORMAT_VERSION, "estimators": encoder.estimators}
    with replacing(Path(path)) as file:
        write_archive(file, document, encoder.arrays)


def load(path: str | os.PathLike[str], *, max_bytes: int = MAX_BYTES) -> Any:
    """Open a file that `save` wrote. It runs no code from the file, and needs no GPU.

    Parameters
    ----------
    path : str or path-like
        The file to read.
    max_bytes : int, default=2**31
        A file that would unpack to more bytes than this is refused before it is unpacked.

    Returns
    -------
    model : estimator
        The fitted estimator, with its parameters and attributes.

    Raises
    ------
    ValueError
        If the file is damaged, too large, or from a newer release.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from gpuensemble import RandomForestClassifier, load, save
    >>> X, y = load_iris(return_X_y=True)
    >>> save(RandomForestClassifier(random_state=0).fit(X, y), "forest.gpe")
    >>> load("forest.gpe").predict(X[[0, 50, 100]])
    array([0, 1, 2])
    """
    with Path(path).open("rb") as file:
        try:
            archive = Archive(file, max_bytes)
            document = archive.document()
            require(document["format"] == _FORMAT, f"its format is not {_FORMAT!r}")
            check_count("its version", version := document["version"], 2, 2**31)
            if version <= FORMAT_VERSION:
                model = Decoder(archive, version).last_of(document["estimators"])
                check_is_fitted(model)
        except TooLargeError as error:
            raise ValueError(f"{path} is too large: {error}") from None
        except MemoryError:
            raise
        except Exception as error:  # a value of the wrong kind can fail in any way
            cause = error if type(error) is ValueError else f"{type(error).__name__}: {error}"
            raise ValueError(
                f"{path} is damaged, or is not a file from gpuensemble.save ({cause})."
            ) from error
    check_format(version)
    return model
