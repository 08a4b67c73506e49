"""Says whose memory holds Python's objects, then does what `python3 -m test` does."""

import ctypes
import runpy
import sys

owns = getattr(ctypes.CDLL(None), "phalloc_owns", None)
if owns and owns(ctypes.c_void_p(id(object()))):
    print("served by phalloc", flush=True)
del sys.path[0]
runpy.run_module("test", run_name="__main__", alter_sys=True)
