"""Garbage collector settings, which each process's entry point applies. The `commands` benchmark shows their effect."""

import atexit
import gc

# Allocations between collections. At the default, the collector repeatedly traverses the classes of Django and
# Google's SDK while they load, which takes a quarter of the start-up time.
_COLLECTION_THRESHOLD = 50_000


def configure_garbage_collector() -> None:
    gc.set_threshold(_COLLECTION_THRESHOLD)
    # Otherwise the interpreter spends almost half a second collecting those classes as it exits.
    atexit.register(gc.freeze)
