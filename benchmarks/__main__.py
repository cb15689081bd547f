"""python -m benchmarks [NAME…] [--json]"""

import argparse
import json
import tempfile
from pathlib import Path

from benchmarks import nights, quality, ranking, training
from benchmarks.harness import Bench

BENCHMARKS = {
    function.__name__: function
    for function in (
        training.train_fm,
        training.fit_fm,
        training.train_lr,
        training.train_ffm,
        training.train_lorentz_fm,
        training.train_mlr,
        training.train_deepfm,
        ranking.rank_gbdt_catalogue,
        ranking.rank_gbdt_candidates,
        ranking.rank_fm,
        nights.night,
        nights.night_default,
        nights.features_next,
        nights.rank_threads,
        quality.kuairand,
        quality.online_retail,
        quality.movietweetings,
    )
}
ON_REQUEST = {"night_tenfold": nights.night_tenfold}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names", nargs="*", help=f"any of {', '.join(BENCHMARKS | ON_REQUEST)}; default: all but the last"
    )
    parser.add_argument("--peers", type=Path, required=True, help="the Python of the peers' environment")
    parser.add_argument("--json", action="store_true", help="end with one line of JSON")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(BENCHMARKS | ON_REQUEST):
        parser.error(f"no such benchmark: {', '.join(unknown)}")

    results = []
    for name in arguments.names or BENCHMARKS:
        print(f"\n{name}", flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            outcome = (BENCHMARKS | ON_REQUEST)[name](Bench(arguments.peers.absolute(), Path(scratch)))
        if outcome:
            print(f"  ratio {outcome.ratio:.3f}, target {outcome.target:g}", flush=True)
            results.append({"name": name, "ratio": round(outcome.ratio, 4), "target": outcome.target})
    if arguments.json:
        print(json.dumps(results))


if __name__ == "__main__":
    main()
