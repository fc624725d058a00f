"""Calls functions in another process."""

import os
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import django


class RemoteProcess(ProcessPoolExecutor):
    def __init__(self, initializer: Callable[[], None]) -> None:
        super().__init__(1, get_context("spawn"), initializer)

    def __call__[**P, T](self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self.submit(function, *args, **kwargs).result()


def set_up_django(env: Mapping[str, str]) -> None:
    os.environ.update(env, DJANGO_SETTINGS_MODULE="dashboard.settings")
    django.setup()
