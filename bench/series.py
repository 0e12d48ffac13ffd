"""Predicting series: `ReCA` beside ridge on lags, an echo state network and MiniRocket.

The series come with aeon, matplotlib, reservoirpy and statsmodels, which it needs.
"""

import importlib.util
import itertools
import time
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.cbook import get_sample_data
from sklearn.linear_model import RidgeCV

import cagpu as ca
from bench.timing import duration, heading, row

PACKAGES = ("aeon", "reservoirpy", "statsmodels")
MOST_STEPS = 4000
"""Of a series. The first three quarters are for training."""


def packaged(package, path):
    return Path(importlib.util.find_spec(package).origin).parent / "datasets" / path


def from_statsmodels(name):
    return pd.read_csv(packaged("statsmodels", f"{name}/{name}.csv"))


def from_aeon(path, **options):
    return pd.read_csv(packaged("aeon", f"data/{path}.csv"), **options)


def next_values(series):
    """Inputs, and targets one step ahead."""
    values = np.asarray(series, float).ravel()[: MOST_STEPS + 1, None]
    return values[:-1], values[1:]


def design_series():
    return {
        "Sunspots": next_values(from_statsmodels("sunspots").SUNACTIVITY),
        "CO2": next_values(from_statsmodels("co2").co2.interpolate()),
        "Airline passengers": next_values(from_aeon("Airline/Airline").Passengers),
        "Santa Fe laser": next_values(np.load(packaged("reservoirpy", "santafe_laser.npy"))),
        "Mackey-Glass, 84 ahead": ca.tasks.mackey_glass(MOST_STEPS, seed=0),
        "NARMA-10": ca.tasks.narma10(MOST_STEPS, seed=0),
    }


def held_out_series():
    economy = from_statsmodels("macrodata")
    stocks = pd.read_csv(get_sample_data("Stocks.csv", asfileobj=False), comment="#")
    pressure = "KDD-TSAD_135/135_UCR_Anomaly_InternalBleeding16_TEST"
    series = {
        "Nile": from_statsmodels("nile").volume,
        "El Niño": from_statsmodels("elnino").iloc[:, 1:],
        "Electrical equipment": from_statsmodels("elec_equip").iloc[:, 1],
        "Money supply": economy.m1,
        "Treasury bill rate": economy.tbilrate,
        "Government spending": economy.realgovt,
        "Consumption": from_aeon("Uschange/Uschange").Consumption,
        "Lynx": from_aeon("Lynx/Lynx").iloc[:, 1],
        "Prescriptions": from_aeon("PBS_dataset/PBS_dataset").Scripts,
        "Solar power": from_aeon("solar/solar").solar_gen,
        "Gait": from_aeon("Daphnet_S06R02E0/S06R02E0").ankle_vert,
        "Blood pressure": from_aeon(pressure).value,
        "Appliances": from_aeon("segmentation/ElectricDevices", header=None)[1],
        "EEG": np.fromfile(get_sample_data("eeg.dat", asfileobj=False))[::4],
        "IBM shares": stocks.IBM.dropna(),
    }
    return {name: next_values(values) for name, values in series.items()}


def windows(x, count, training):
    """The latest standardised values at each step. The first is taken to have lasted."""
    standard = (x[:, 0] - x[:training].mean()) / x[:training].std()
    return standard[np.maximum(np.arange(len(x))[:, None] - np.arange(count), 0)]


def ridge(features, y, training, warmup):
    """Predict all steps, with the penalty by leave-one-out."""
    model = RidgeCV(np.logspace(-6, 3, 19)).fit(features[warmup:training], y[warmup:training, 0])
    return model.predict(features)[:, None]


def ridge_on_lags(x, y, training):
    return ridge(windows(x, 16, training), y, training, warmup=16)


def minirocket(x, y, training):
    """Its features of the latest 32 steps, about as many as the ring has."""
    from aeon.transformations.collection.convolution_based import MiniRocket

    latest = windows(x, 32, training)[:, None]
    features = MiniRocket(1680, random_state=0).fit(latest[:training]).transform(latest)
    return ridge(features.astype(float), y, training, warmup=16)


def tuned_network(x, y, training):
    """Choose among eight of reservoirpy's networks on the last fifth. Return a function to predict."""
    from reservoirpy.nodes import Reservoir

    standard = windows(x, 1, training)
    warmup = min(100, training // 5)
    split = training - training // 5
    bias = np.random.default_rng(0).uniform(-0.3, 0.3, 300)

    def states(settings, steps):
        radius, leak, scale = settings
        network = Reservoir(
            300, sr=radius, lr=leak, input_scaling=scale, input_connectivity=1, bias=bias, seed=0
        )
        return np.column_stack([network.run(standard[:steps]), np.full(steps, 100)])

    def solutions(features, stop, penalties):
        rows = features[warmup:stop]
        gram, cross = rows.T @ rows, rows.T @ y[warmup:stop]
        return [np.linalg.solve(gram + each * np.eye(len(gram)), cross) for each in penalties]

    errors = {}
    penalties = (1e-8, 1e-5, 1e-2, 10)
    for settings in itertools.product((0.8, 1.1), (0.3, 1), (0.1, 0.6)):
        features = states(settings, training)
        for penalty, weights in zip(penalties, solutions(features, split, penalties), strict=True):
            misses = features[split:] @ weights - y[split:training]
            errors[settings, penalty] = np.square(misses).mean()
    settings, penalty = min(errors, key=errors.get)

    def predict():
        features = states(settings, len(x))
        return features @ solutions(features, training, [penalty])[0]

    return predict


def errors_on(x, y, backend):
    """Each model's NRMSE on the last quarter, and whether cagpu used its ring."""
    training = 3 * len(x) // 4
    placed = ca.asarray(x, backend)
    own, plain = (
        ca.ReCA(rule, seed=0).fit(placed[:training], y[:training]) for rule in (None, 204)
    )
    predictions = {
        "cagpu": own.predict(placed),
        "no automaton": plain.predict(placed),
        "ridge on 16 lags": ridge_on_lags(x, y, training),
        "no change": x,
        "echo state network": tuned_network(x, y, training)(),
        "MiniRocket": minirocket(x, y, training),
    }
    errors = {
        model: ca.tasks.nrmse(each[training:], y[training:]) for model, each in predictions.items()
    }
    return errors, np.isfinite(own.ridge_)


def cpu_time(work):
    """The least of three runs."""
    times = []
    for _ in range(3):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def reservoir_series(backend):
    if not all(map(importlib.util.find_spec, PACKAGES)):
        print(f"\nreservoir_series needs `pip install {' '.join(PACKAGES)}`.")
        return
    design = design_series()
    for title, by_name in ("Used for the design", design), ("Held out", held_out_series()):
        for number, (name, (x, y)) in enumerate(by_name.items()):
            errors, uses_ring = errors_on(x, y, backend)
            if number == 0:
                heading(f"{title}: NRMSE", "series", "steps", "ring", *errors, "ratio")
            ratio = errors["cagpu"] / min(errors["ridge on 16 lags"], errors["no change"])
            shown = (f"{error:.3f}" for error in errors.values())
            row(name, len(x), "yes" if uses_ring else "no", *shown, f"{ratio:.2f}")

    heading("A fit on 3,000 steps, CPU time", "series", "cagpu", "tuning the network")
    for name in list(design)[-3:]:
        x, y = design[name]
        placed = ca.asarray(x[:3000], backend)
        own = cpu_time(lambda: ca.ReCA(seed=0).fit(placed, y[:3000]))
        row(name, duration(own), duration(cpu_time(lambda: tuned_network(x, y, 3000))))
