"""Test the papers' claims with small runs of equal budgets, and print each one's mean and spread.

Each finished run is a row of the table file, so the same command goes on where it stopped.
"""

import argparse
import csv
import json
import os
import statistics
from concurrent.futures import ProcessPoolExecutor, as_completed
from contextlib import redirect_stderr, redirect_stdout
from multiprocessing import get_context
from pathlib import Path

COLUMNS = ["claim", "arm", "seed", "score", "parameters", "seconds"]
SEEDS = range(3)


def settings(*pairs):
    return [word for pair in pairs for word in ("--set", pair)]


def arms():
    """(claim, arm, data, options of `spherize train`)"""
    depth = ["--grid", "equirect:32", "--epochs", "8"]
    depth += settings("model_options.width=12", "augment.stretch.probability=0")
    for method in ("planar", "wrap", "tangent"):
        yield "methods", method, "meshes", [*depth, "--method", method]
    for n in range(2, 6):  # at N = 1, SWHDC is wrap
        yield "methods", f"swhdc, N = {n}", "meshes", [*depth, *settings(f"max_dilation={n}")]

    vgg = ["--grid", "healpix:4", "--epochs", "5"]
    vgg += settings("model_options.width=8", "model_options.hidden=256", "optimiser.learning_rate=3e-3")
    for name in ("stm-vgg11", "stm-anti-rotation", "stm-shading", "stm-overall"):
        yield "channels", name, "meshes", [*vgg, "--recipe", name, *settings("pretrained=false")]
    for name in ("stm-vgg11-so3", "stm-anti-rotation-so3"):
        yield "rotations", name, "meshes", [*vgg, "--recipe", name, *settings("channels=depth")]

    for grid in ("healpix:3", "equirect:20"):
        yield "digits", grid, "digits", ["--recipe", "stm-mnist-rotated", "--grid", grid, "--epochs", "2"]

    unet = ["--recipe", "rooms-demo", "--epochs", "8", *settings("channels=rgbd", "latitude=false")]
    for width in (4, 8, 16):
        for method, grid in (("healpix", "healpix:4"), ("planar", "equirect:40")):
            own = ["--method", method, "--grid", grid, *settings(f"model_options.width={width}")]
            yield "rooms", f"{method}, width {width}", "rooms", [*unet, *own]


def train(data, out, options):
    import torch

    from spherize.cli import main

    torch.set_num_threads(1)  # small runs go faster side by side
    log = out.with_name(f"{out.name}.log")
    try:
        with log.open("w") as file, redirect_stdout(file), redirect_stderr(file):
            main(["train", str(data), "--out", str(out), "--resume", *options])
    except SystemExit as stop:
        if stop.code:
            raise RuntimeError(log.read_text()) from None
    metrics = json.loads((out / "metrics.json").read_text())
    test = metrics["test"].get("area_weighted", metrics["test"])  # as HEALPix's scores are
    return [f"{test.get('miou', test['accuracy']):.4f}", metrics["parameters"], round(metrics["seconds"])]


def rows_in(table):
    return list(csv.DictReader(table.read_text().splitlines()))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("meshes", type=Path, help="ModelNet10")
    parser.add_argument("digits", type=Path, help="the folder of MNIST's four files")
    parser.add_argument("--work", type=Path, default=Path("runs/claims"), help="where the runs go")
    parser.add_argument("--table", type=Path, default=Path("runs/claims.csv"))
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    args = parser.parse_args()
    from spherize.demo.rooms import write_rooms

    data = {"meshes": args.meshes, "digits": args.digits, "rooms": args.work / "rooms"}
    if not (data["rooms"] / "classes.txt").exists():
        write_rooms(data["rooms"], {"train": 200, "test": 60}, 128)
    if not args.table.exists():
        args.table.write_text(",".join(COLUMNS) + "\n")
    done = {(row["claim"], row["arm"], int(row["seed"])) for row in rows_in(args.table)}
    with ProcessPoolExecutor(args.jobs, get_context("spawn")) as pool:
        jobs = {}
        for seed in SEEDS:
            for number, (claim, arm, name, options) in enumerate(arms()):
                if (claim, arm, seed) not in done:
                    out = args.work / f"{claim}-{number}-{seed}"
                    jobs[pool.submit(train, data[name], out, [*options, "--seed", str(seed)])] = (
                        claim,
                        arm,
                        seed,
                    )
        for job in as_completed(jobs):
            with args.table.open("a", newline="") as file:
                csv.writer(file, lineterminator="\n").writerow([*jobs[job], *job.result()])

    print("| claim | arm | test score, % | parameters |\n| --- | --- | --- | --- |")
    for claim, arm, *_ in arms():
        rows = [row for row in rows_in(args.table) if (row["claim"], row["arm"]) == (claim, arm)]
        scores = [100 * float(row["score"]) for row in rows]
        spread = f"{statistics.mean(scores):.1f} ± {statistics.stdev(scores):.1f}"
        print(f"| {claim} | {arm} | {spread} | {int(rows[0]['parameters']):,} |")


if __name__ == "__main__":
    main()
