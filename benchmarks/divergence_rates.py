"""Count how often first_divergence names a planted fault, and how often it blames a healthy run."""

import sys
import tempfile
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from planted_faults import FAULTS, PRECISIONS, Trial, verdicts

FAULTY_RUNS, HEALTHY_RUNS = 5, 20


def main():
    first_seed = int(sys.argv[1]) if sys.argv[1:] else 10_000
    print(f"| Precision | False alarms of {HEALTHY_RUNS} | {' | '.join(FAULTS)} | Wrong op named |")
    print("|---" * (len(FAULTS) + 3) + "|")
    for row, precision in enumerate(PRECISIONS):
        faults = [None] * HEALTHY_RUNS + [fault for fault in FAULTS for _ in range(FAULTY_RUNS)]
        trials = [Trial(first_seed + 100 * row + index, precision, fault) for index, fault in enumerate(faults)]
        with tempfile.TemporaryDirectory() as folder:
            results = verdicts(trials, Path(folder))
        right = Counter(fault for fault, (culprit, named) in zip(faults, results, strict=True) if culprit == named)
        wrong = sum(bool(culprit and named and culprit != named) for culprit, named in results)
        cells = [HEALTHY_RUNS - right[None], *(f"{right[fault]}/{FAULTY_RUNS}" for fault in FAULTS), wrong]
        print(f"| {precision} | {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    main()
