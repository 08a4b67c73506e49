"""Builds tables in threads, frees them in another, and checks them in forked children."""

import os
import zlib
from concurrent.futures import ThreadPoolExecutor


def build(seed):
    rows = {f"{seed}/{row}": str(row) * (row * seed % 97) for row in range(4000)}
    return rows, zlib.compress(repr(rows).encode())


for batch in range(4):
    with ThreadPoolExecutor(4) as pool:
        tables = list(pool.map(build, range(batch * 8, batch * 8 + 8)))
    if os.fork() == 0:
        while tables:
            rows, packed = tables.pop()
            print(zlib.decompress(packed) == repr(rows).encode(), zlib.crc32(packed))
        raise SystemExit
    if os.wait()[1] != 0:
        raise SystemExit("the child failed")
