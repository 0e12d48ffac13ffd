"""Classifying whole sequences: `ReCAClassifier` beside MiniRocket and simpler models.

It needs aeon. CAGPU_UCR names a folder of the UCR archive, with files such as
`Adiac/Adiac_TRAIN.tsv`. Without it, only the sets that come with aeon and scikit-learn are run.
"""

import importlib.util
import os
import time
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits
from sklearn.linear_model import RidgeClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import cagpu as ca
from bench.timing import duration, heading, row

# Sets of up to 400,000 values without gaps, in two halves. Related sets are in the same half, but
# for the gestures, which are split by device so that both halves have unequal lengths.
DESIGN = """
    ACSF1 AllGestureWiimoteX AllGestureWiimoteY AllGestureWiimoteZ ArrowHead Beef BirdChicken
    Car Coffee Computers CricketX CricketY CricketZ ECG200 Earthquakes Fish Ham HouseTwenty
    InsectEPGRegularTrain InsectEPGSmallTrain ItalyPowerDemand Lightning2 Lightning7 Meat
    MelbournePedestrian OSULeaf PLAID PickupGestureWiimoteZ Plane Rock ShakeGestureWiimoteZ
    SmoothSubspace Strawberry SyntheticControl ToeSegmentation1 ToeSegmentation2 Trace UMD
    WordSynonyms Worms WormsTwoClass
"""
HELD_OUT = """
    Adiac BME BeetleFly CBF Chinatown DiatomSizeReduction DistalPhalanxOutlineAgeGroup
    DistalPhalanxOutlineCorrect DistalPhalanxTW ECGFiveDays FaceAll FaceFour FacesUCR FiftyWords
    Fungi GestureMidAirD1 GestureMidAirD2 GestureMidAirD3 GesturePebbleZ1 GesturePebbleZ2
    GunPoint GunPointAgeSpan GunPointMaleVersusFemale GunPointOldVersusYoung Herring
    MedicalImages MiddlePhalanxOutlineAgeGroup MiddlePhalanxOutlineCorrect MiddlePhalanxTW
    MoteStrain OliveOil PhalangesOutlinesCorrect PowerCons ProximalPhalanxOutlineAgeGroup
    ProximalPhalanxOutlineCorrect ProximalPhalanxTW ShapeletSim SonyAIBORobotSurface1
    SonyAIBORobotSurface2 SwedishLeaf TwoLeadECG Wine
"""
# Larger sets, which were added once the design was fixed.
LARGER = """
    EOGHorizontalSignal EOGVerticalSignal Haptics LargeKitchenAppliances PigAirwayPressure
    PigArtPressure PigCVP RefrigerationDevices ScreenType ShapesAll SmallKitchenAppliances
"""
SEEDS = range(3)


def read_ucr(folder, name):
    """The training sequences and labels, then those to test. A sequence is `(time, 1)`."""
    parts = []
    for split in ("TRAIN", "TEST"):
        table = np.loadtxt(folder / name / f"{name}_{split}.tsv")
        sequences = [values[~np.isnan(values), None] for values in table[:, 1:]]
        parts += [sequences, table[:, 0].astype(int)]
    return parts


def packaged_sets():
    """Sets with several channels, as from `read_ucr`. Digits are read as eight rows."""
    from aeon.datasets import load_basic_motions, load_japanese_vowels

    digits = load_digits()
    order = np.random.default_rng(0).permutation(len(digits.target))
    images, labels = list(digits.images[order]), digits.target[order]
    yield "Digits", (images[:1200], labels[:1200], images[1200:], labels[1200:])
    for name, load in (
        ("BasicMotions", load_basic_motions),
        ("JapaneseVowels", load_japanese_vowels),
    ):
        (x, y), (test_x, test_y) = load(split="train"), load(split="test")
        yield name, ([each.T for each in x], y, [each.T for each in test_x], test_y)


def resampled(sequences, length):
    """Stretch sequences to one length, as `(sequences, time, channels)`."""

    def stretch(channel):
        return np.interp(np.linspace(0, 1, length), np.linspace(0, 1, len(channel)), channel)

    return np.array([np.column_stack([stretch(channel) for channel in x.T]) for x in sequences])


def ridge_on(features):
    ridge = RidgeClassifierCV(np.logspace(-3, 3, 10))
    return make_pipeline(FunctionTransformer(features), StandardScaler(), ridge)


def echo_state_network(x, seed, units=300):
    """A leaky network that suits `x`, with ridge on its mean and last states. It is not tuned."""
    rng = np.random.default_rng(seed)
    means, deviations = x.mean(axis=(0, 1)), x.std(axis=(0, 1)) + 1e-12
    recurrent = np.float32(rng.normal(0, 0.9 / np.sqrt(units), (units, units)))
    incoming = np.float32(rng.uniform(-1, 1, (x.shape[2], units)))
    biases = np.float32(rng.uniform(-1, 1, units))
    leaks = np.float32(np.geomspace(1 / x.shape[1], 1, units))

    def features(x):
        states = np.zeros((len(x), units), np.float32)
        total = states.copy()
        for inputs in np.float32((x - means) / deviations).swapaxes(0, 1):
            states += leaks * (np.tanh(states @ recurrent + inputs @ incoming + biases) - states)
            total += states
        return np.hstack([total, states])

    return ridge_on(features)


def compare(data, backend, seeds=SEEDS):
    """For each model, its mean accuracy and the least CPU time that it took to fit and predict."""
    from aeon.classification.convolution_based import MiniRocketClassifier

    x, y, test_x, test_y = data
    # The others need one length, and MiniRocket needs 9 steps. Resampling is not timed.
    length = max(9, int(np.median([len(each) for each in x])))
    even = [resampled(x, length), resampled(test_x, length)]
    channels_first = [np.ascontiguousarray(each.swapaxes(1, 2)) for each in even]
    own = [[ca.asarray(each, backend) for each in part] for part in (x, test_x)]
    models = {
        "cagpu": (lambda seed: ca.ReCAClassifier(seed=seed), own, seeds),
        "MiniRocket": (lambda seed: MiniRocketClassifier(random_state=seed), channels_first, seeds),
        "no automaton": (lambda seed: ca.ReCAClassifier(204, seed=seed), own, seeds),
        "echo state network": (lambda seed: echo_state_network(even[0], seed), even, [0]),
        "ridge on the values": (lambda _: ridge_on(lambda x: x.reshape(len(x), -1)), even, [0]),
    }
    results = {}
    for title, (make, (training, test), own_seeds) in models.items():
        accuracies, times = [], []
        for seed in own_seeds:
            start = time.process_time()
            predictions = ca.to_numpy(make(seed).fit(training, y).predict(test))
            times.append(time.process_time() - start)
            accuracies.append(100 * np.mean(predictions == test_y))
        results[title] = np.mean(accuracies), min(times)
    return results


def summarise(title, by_set):
    """A table of each model against cagpu, and the sets on which they differ the most."""
    columns = "accuracy", "less cagpu's", "sets won / lost", "CPU time", "its best sets"
    heading(f"{title}: {len(by_set)} sets", "model", *columns)
    own = np.array([results["cagpu"][0] for results in by_set.values()])
    for model in next(iter(by_set.values())):
        accuracies, times = np.array([results[model] for results in by_set.values()]).T
        leads = accuracies - own
        best = sorted(zip(leads, by_set, strict=True), reverse=True)[:3]
        row(
            model,
            f"{accuracies.mean():.2f}%",
            f"{leads.mean():+.2f} ± {leads.std(ddof=1) / np.sqrt(len(leads)):.2f}",
            f"{np.sum(leads > 1e-9)} / {np.sum(leads < -1e-9)}",
            duration(times.sum()),
            ", ".join(f"{name} {lead:+.1f}" for lead, name in best if lead > 0),
        )


def reservoir_sequences(backend):
    if not importlib.util.find_spec("aeon"):
        print("\nreservoir_sequences needs `pip install aeon`.")
        return
    several_channels = {name: compare(data, backend) for name, data in packaged_sets()}
    heading("Several channels, accuracy", "set", *several_channels["Digits"])
    for name, results in several_channels.items():
        row(name, *(f"{accuracy:.1f}%" for accuracy, _ in results.values()))
    if not os.environ.get("CAGPU_UCR"):
        return
    folder = Path(os.environ["CAGPU_UCR"])
    for title, names in ("Held out", HELD_OUT), ("Larger", LARGER), ("For the design", DESIGN):
        sets = {name: read_ucr(folder, name) for name in names.split()}
        by_set = {name: compare(data, backend) for name, data in sets.items()}
        summarise(title, by_set)
        is_even = {name: len(set(map(len, data[0]))) == 1 for name, data in sets.items()}
        if not all(is_even.values()):
            summarise(f"{title}, of one length", {n: by_set[n] for n in by_set if is_even[n]})
