"""Timing several contenders fairly on a noisy machine."""

import os
import statistics
import time


def interleaved(contenders, rounds):
    """Each contender's median seconds. They take turns, so that drift falls on all alike."""
    for run in contenders.values():
        run()
    seconds = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, run in contenders.items():
            start = time.perf_counter()
            run()
            seconds[name].append(time.perf_counter() - start)
    return {name: statistics.median(times) for name, times in seconds.items()}


def on_one_core():
    """Hold this process, and the threads that libraries start later, to one core."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
