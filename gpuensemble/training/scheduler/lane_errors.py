"""Which lane of a batch an error belongs to, so that the others can go on without it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

_OWNER = "_lane_id"  # and not the lane, since errors are pickled and kept


@contextmanager
def errors_belong_to(lane: object) -> Iterator[None]:
    """Mark errors in the block as one lane's, whose parameters or rows it may refuse."""
    try:
        yield
    except ValueError as error:
        setattr(error, _OWNER, id(lane))
        raise


def owner_of(error: Exception, lanes: Sequence[Any]) -> int | None:
    """The place in `lanes` of the one that caused the error."""
    return next((n for n, lane in enumerate(lanes) if id(lane) == vars(error).get(_OWNER)), None)


@contextmanager
def errors_pass_on(lanes: Sequence[Any], owners: Sequence[Any]) -> Iterator[None]:
    """Pass an error of one of the lanes on to the owner at the same index."""
    try:
        yield
    except ValueError as error:
        if (place := owner_of(error, lanes)) is not None:
            setattr(error, _OWNER, id(owners[place]))
        raise


def is_out_of_memory(error: Exception) -> bool:
    """Whether memory ran out. PyTorch and the CUDA driver say so with a `RuntimeError`."""
    is_refusal = isinstance(error, RuntimeError) and "out of memory" in str(error)
    return is_refusal or isinstance(error, MemoryError)
