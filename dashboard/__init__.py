import atexit
import gc

# At the default of 700, the collector walks the SDKs' classes again and again: a quarter of the time to start, and
# pauses of a tenth of a second in pages.
gc.set_threshold(20_000)
# Or the interpreter spends almost half a second, as it exits, taking all of those classes apart.
atexit.register(gc.freeze)
