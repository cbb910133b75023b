"""Reading and projecting a whole folder for the default recipe, on all cores, as `train` does."""

import os
import resource
import time
from tempfile import TemporaryDirectory

from meshes import given_or_generated, parser

from spherize.data.layouts import open_dataset
from spherize.recipes.schema import Recipe


def main():
    recipe = Recipe.load("meshes")
    with given_or_generated(parser(__doc__).parse_args().folder) as folder, TemporaryDirectory() as cache:
        os.environ["SPHERIZE_CACHE"] = cache
        for state in ("empty", "full"):
            start = time.perf_counter()
            dataset = open_dataset(folder)
            splits = dataset.prepare(dataset.split_names, recipe.reading()).splits
            seconds = time.perf_counter() - start
            print(f"{sum(map(len, splits.values()))} files, cache {state}: {seconds:.1f} s")
    kibibytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(f"Peak memory, with torch loaded: {kibibytes / 2**20:.2f} GiB")


if __name__ == "__main__":
    main()
