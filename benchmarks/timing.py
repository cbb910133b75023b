"""Timing several contenders fairly on a noisy machine."""

import argparse
import math
import os
import statistics
import time


def parser(description):
    import torch

    options = argparse.ArgumentParser(description=description)
    options.add_argument("--rounds", type=int, default=9)
    options.add_argument("--seconds", type=float, default=10, help="a case stops after this long")
    options.add_argument("--bf16", action="store_true")
    options.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    return options


def wait(device):
    import torch

    if device.type == "cuda":
        torch.cuda.synchronize()


def interleaved(contenders, rounds, limit=math.inf):
    """Each contender's median seconds. They take turns, so that drift falls on all alike."""
    for run in contenders.values():
        run()
    seconds = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, run in contenders.items():
            start = time.perf_counter()
            run()
            seconds[name].append(time.perf_counter() - start)
        if sum(map(sum, seconds.values())) > limit:
            break
    return {name: statistics.median(times) for name, times in seconds.items()}


def on_one_core():
    """Hold this process, and the threads that libraries start later, to one core."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
