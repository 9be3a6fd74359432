"""NumPy's linear algebra on one thread."""

import contextlib
import functools
import threading
from collections.abc import Iterator

from threadpoolctl import ThreadpoolController

_controller = functools.cache(ThreadpoolController)
_lock, _limits = threading.Lock(), contextlib.ExitStack()
_holders: set[object] = set()


@contextlib.contextmanager
def one_blas_thread() -> Iterator[None]:
    """Its other threads would spin between the small products, on the cores that the kernels need.

    The setting is the process's, so the last of several callers restores it.
    """
    holder = object()
    with _lock:
        if not _holders:
            _limits.enter_context(_controller().limit(limits=1, user_api="blas"))
        _holders.add(holder)
    try:
        yield
    finally:
        with _lock:
            _holders.remove(holder)
            if not _holders:
                _limits.close()
