"""The long search: compare the tiers, a GraphDef round trip, a mesh and padding on many programs.

python tests/generated/search.py FIRST_SEED LAST_SEED [EVERY_NTH_ON_A_MESH]

It prints each seed that fails, and goes on. Keep the smallest form of each fault as a test.
"""

import concurrent.futures
import os
import random
import sys
import warnings

# XLA keeps some memory for each program, so a process does not take more than these.
BATCH = 250


def failures(seeds, every):
    import changing_shapes
    from comparison import check
    from programs import LARGE, SMALL

    warnings.filterwarnings("error", "jflow runs")  # A segment that failed to compile.
    found = []
    for seed in seeds:
        try:
            # Small programs cost a third as much, and are easier to read when they fail.
            size = SMALL if seed % 3 else LARGE
            check(random.Random(seed), {"data": 2} if seed % every == 0 else None, size)
            changing_shapes.check(random.Random(seed))
        except Exception as error:
            found.append(f"seed {seed}: {type(error).__name__}: {str(error)[:400]}")
    return found


def main(first, last, every=1):
    os.environ["JAX_NUM_CPU_DEVICES"] = "2"
    count = 0
    with concurrent.futures.ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for start in range(first, last, BATCH):
            seeds = range(start, min(start + BATCH, last))
            found = pool.submit(failures, seeds, every).result()
            count += len(found)
            print(*found, f"{count} failures up to seed {seeds.stop}", sep="\n", flush=True)
    return count > 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
