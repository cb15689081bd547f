"""The exact top 50 by inner product, from vectors.npz, on one thread: Faiss's flat index and implicit."""

import json
import statistics
import sys
import time
from pathlib import Path

import faiss
import numpy as np
from implicit.cpu.topk import topk
from threadpoolctl import threadpool_limits

data = np.load("vectors.npz")
users, items = data["users"], data["items"]
index = faiss.IndexFlatIP(items.shape[1])
index.add(items)
searches = {"Faiss": lambda: index.search(users, 50)[0], "implicit": lambda: topk(items, users, 50, num_threads=1)[1]}
seconds = {}
with threadpool_limits(1):
    for name, search in searches.items():
        np.testing.assert_allclose(search(), data["expected"], atol=1e-3)
        times = []
        for _ in range(int(sys.argv[1])):
            started = time.perf_counter()
            search()
            times.append(time.perf_counter() - started)
        seconds[name] = statistics.median(times)
Path("result.json").write_text(json.dumps(seconds))
