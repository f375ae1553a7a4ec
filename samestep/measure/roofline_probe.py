"""Run by path with the cores to use. Prints the best rates of NumPy's BLAS on them."""

import json
import os
import sys
import timeit

SIDE = 1536
ROWS, COLUMNS = 100_000, 1024  # as large as lr's data, and so larger than a cache

if __name__ == "__main__":
    if cores := sys.argv[1:]:
        os.sched_setaffinity(0, map(int, cores))
    import numpy as np

    square = np.random.default_rng(0).random((SIDE, SIDE), np.float32)
    tall, out = np.ones((ROWS, COLUMNS), np.float32), np.empty_like(square)
    product = min(timeit.repeat(lambda: np.matmul(square, square, out=out), number=1, repeat=6))
    read = min(timeit.repeat(lambda: tall @ square[0, :COLUMNS], number=1, repeat=6))
    print(json.dumps({"flops_per_second": 2 * SIDE**3 / product, "bytes_per_second": tall.nbytes / read}))
