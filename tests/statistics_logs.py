"""Synthetic statistics logs."""


def line(name, step, value):
    return f"2026-01-05 10:00:00,000 - INFO - {name} \t\t\t\t iteration={step:06d} \t\t\t\t value={value:.4f}\n"


def text_of(series, steps=None):
    steps = steps or range(0, 10 * len(next(iter(series.values()))), 10)
    return "".join(line(name, step, values[i]) for i, step in enumerate(steps) for name, values in series.items())


def rank_file(rank, stamp=""):
    return f"nvdlfw_inspect_{stamp}globalrank-{rank}.log"


def jump(before, after):
    return [before] * 6 + [after] * 2
