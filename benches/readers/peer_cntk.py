"""Prints the seconds that CNTK takes for one shuffled sweep over a CTF file. Arguments: FILE dense|sparse."""

import sys
import time

from cntk.io import CTFDeserializer, MinibatchSource, StreamDef, StreamDefs

path, kind = sys.argv[1:]
x = StreamDef("x", 200_000, is_sparse=True) if kind == "sparse" else StreamDef("x", 100)
start = time.perf_counter()
source = MinibatchSource(CTFDeserializer(path, StreamDefs(x=x, y=StreamDef("y", 10, is_sparse=True))), max_sweeps=1)
# Large minibatches keep Python's share of the time small.
while source.next_minibatch(4096):
    pass
print(time.perf_counter() - start)
