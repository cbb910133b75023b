"""Learn a spectrum's amplitude and tilt from Gaussian skies, beside a maximum-likelihood fit. Needs healpy.

python examples/skies.py DATA RUN --out skies.png
"""

import argparse
import csv
from pathlib import Path

import healpy
import numpy as np
from matplotlib.figure import Figure
from scipy.optimize import minimize_scalar

import spherize as sz

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path, help="written first, if it is not there")
parser.add_argument("run", help="trained first, if it is not there")
parser.add_argument("--count", type=int, default=3000, help="a tenth are kept for the test")
parser.add_argument("--level", type=int, default=5)
parser.add_argument("--out", default="skies.png")
args = parser.parse_args()
nside, table = 2**args.level, args.data / "targets.csv"
ell = np.arange(2, 2 * nside + 1)


def spectrum(amplitude, tilt):
    return amplitude * (ell / 20) ** tilt


def likeliest(sky):
    powers, modes = healpy.anafast(sky, lmax=ell[-1])[2:], 2 * ell + 1

    def amplitude(tilt):
        return np.average(powers / spectrum(1, tilt), weights=modes)

    tilt = minimize_scalar(lambda tilt: modes @ np.log(spectrum(amplitude(tilt), tilt)), (-3, 0)).x
    return amplitude(tilt), tilt


if not table.exists():
    args.data.mkdir(parents=True, exist_ok=True)
    random, lines = np.random.default_rng(0), ["file,amplitude,tilt,split"]
    degrees, orders = healpy.Alm.getlm(ell[-1])
    for number, truth in enumerate(random.uniform([0.5, -2], [2, 0], (args.count, 2))):
        real, imaginary = random.normal(size=(2, len(degrees)))
        modes = np.where(orders, (real + 1j * imaginary) / 2**0.5, real)
        sky = healpy.alm2map(modes * np.append([0, 0], spectrum(*truth))[degrees] ** 0.5, nside)
        healpy.write_map(args.data / f"{number}.fits", sky, dtype=np.float32, overwrite=True)
        lines.append(f"{number}.fits,{truth[0]},{truth[1]},{'test' if number % 10 == 0 else 'train'}")
    table.write_text("\n".join(lines))

model = sz.train(args.data, args.run, resume=True)
rows = [row for row in csv.DictReader(table.read_text().splitlines()) if row["split"] == "test"]
files = [args.data / row["file"] for row in rows]
learned = np.array([list(result["values"].values()) for result in model.predict(files)])
fitted = np.array([likeliest(healpy.read_map(file)) for file in files])

panels = Figure(figsize=(10, 3), layout="constrained").subplots(1, 2)
for column, (axes, name) in enumerate(zip(panels, ("amplitude", "tilt"), strict=True)):
    truth = np.array([float(row[name]) for row in rows])
    errors = {"network": learned[:, column] - truth, "maximum likelihood": fitted[:, column] - truth}
    ours, best = (np.sqrt(np.mean(error**2)) for error in errors.values())
    print(f"{name}: RMSE {ours:.4f}, which is {ours / best:.2f}× the fit's {best:.4f}")
    for label, error in errors.items():
        axes.scatter(truth, error, 8, alpha=0.6, label=label)
    axes.set(xlabel=name, ylabel="error")
panels[0].legend(frameon=False)
panels[0].figure.savefig(args.out, dpi=80)
