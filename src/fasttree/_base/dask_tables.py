"""Sends a method's Dask table to `_distributed`, which alone imports Dask."""

from collections.abc import Callable
from functools import wraps
from typing import Any, cast

from fasttree._input.frames import is_dask


def lazy_on_dask[Method: Callable[..., Any]](method: Method) -> Method:
    """Let a method that answers row by row take a Dask table, and answer lazily."""

    @wraps(method)
    def dispatch(model: Any, X: Any, *arguments: Any, **keywords: Any) -> Any:
        if not is_dask(X):
            return method(model, X, *arguments, **keywords)
        from fasttree._distributed.predictions import lazily

        return lazily(model, dispatch, X)

    return cast(Method, dispatch)
