"""Other ways to identify a two-state rule, in plain NumPy, and to forecast land use.

The former take `x[candidate, sample]` and `y[sample]`, and return their cells with their table.
"""

import numpy as np


def gathered(frames, candidates, mask=None):
    """The samples of a history on a torus."""
    axes = tuple(range(1, frames.ndim))
    picked = slice(None) if mask is None else mask[1:].ravel()
    x = [np.roll(frames[:-1], np.negative(offset), axes).ravel()[picked] for offset in candidates]
    return np.array(x), frames[1:].ravel()[picked]


def adamatzky(x, y):
    """Widen until no pattern has two outcomes, labelling from scratch each time."""
    for size in range(1, len(x) + 1):
        labels = y.astype(np.intp)
        for place in range(size):
            labels += x[place] * np.intp(2 << place)
        counts = np.bincount(labels, minlength=2 << size).reshape(-1, 2)
        if not counts.all(axis=1).any():
            break
    return list(range(size)), counts.argmax(axis=1)


def sun_rosin_martin(x, y):
    """Algorithm 1 of the paper alone, which differs from Adamatzky's in keeping its labels."""
    labels = y.astype(np.intp)
    for size in range(1, len(x) + 1):
        labels += x[size - 1] * np.intp(1 << size)
        counts = np.bincount(labels, minlength=2 << size).reshape(-1, 2)
        if not counts.all(axis=1).any():
            break
    return list(range(size)), counts.argmax(axis=1)


def fca_ols(x, y):
    """Billings and Mei's orthogonal least squares, among all products of cells."""
    terms = np.ones((1 << len(x), len(y)), np.float32)
    for place, cell in enumerate(x):
        np.multiply(terms[: 1 << place], cell, out=terms[1 << place : 2 << place])
    norms, fits = terms.sum(axis=1, dtype=float), (terms @ y.astype(np.float32)).astype(float)
    chosen, rows, left = [], [], float(y.sum())
    while left > 1e-6:
        gains = np.where(norms > 1e-6, fits**2 / np.maximum(norms, 1e-6), 0)
        if gains[best := gains.argmax()] < 1e-9:
            break
        row = (terms @ terms[best] - sum(earlier * earlier[best] for earlier in rows)) / np.sqrt(
            norms[best]
        )
        fits = fits - row * fits[best] / np.sqrt(norms[best])
        norms = norms - row**2
        left = left - gains[best]
        chosen.append(best)
        rows.append(row)
    weights = np.linalg.lstsq(terms[chosen].T.astype(float), y)[0]
    used = [
        (term, weight) for term, weight in zip(chosen, weights, strict=True) if abs(weight) > 1e-6
    ]
    cells = [cell for cell in range(len(x)) if any(term >> cell & 1 for term, _ in used)]
    patterns = sum(
        (np.arange(1 << len(cells)) >> place & 1) << cell for place, cell in enumerate(cells)
    )
    return cells, np.rint(sum(weight * (patterns & term == term) for term, weight in used)).astype(
        int
    )


def bincount_method(frames, candidates, mask):
    """The whole published method, as fast as plain NumPy allows. The mask avoids the edges."""
    parts = []
    for t in range(1, len(frames)):
        box = [
            np.flatnonzero(mask[t].any(axis=tuple(set(range(frames.ndim - 1)) - {a})))
            for a in range(frames.ndim - 1)
        ]
        views = [
            frames[t - 1][
                tuple(slice(b[0] + n, b[-1] + 1 + n) for b, n in zip(box, o, strict=True))
            ]
            for o in candidates
        ]
        inside = tuple(slice(b[0], b[-1] + 1) for b in box)
        views.append(frames[t][inside])
        label = np.zeros((4, *views[0].shape), np.uint8)
        for place in reversed(range(len(views))):
            byte = label[place // 8]
            byte += byte
            byte += views[place]
        parts.append(np.stack(label, axis=-1).view(np.uint32)[..., 0][mask[t][inside]])
    counts = np.bincount(np.concatenate(parts), minlength=2 << len(candidates))
    half, total = len(counts) // 2, counts.sum()
    r = (counts[half:] - counts[:half]).astype(np.int32)
    cells = list(range(len(candidates)))
    path = []
    while cells:
        path.append(
            (
                total * np.log((total - np.abs(r).sum()) / 2 / total) + len(r) * np.log(total),
                cells,
                r,
            )
        )
        halves = [r.reshape(-1, 2, 1 << place) for place in range(len(cells))]
        merged = [each[:, 0] + each[:, 1] for each in halves]
        place = np.argmax([np.abs(each).sum() for each in merged])
        r, cells = merged[place].ravel(), cells[:place] + cells[place + 1 :]
    _, cells, r = min(path, key=lambda entry: entry[0])
    return cells, (r > 0).astype(int)


def ranked(first, now, odds):
    """Give each transition its Markov quantity where `odds[new class]` are highest."""
    classes = np.unique(now[~np.isnan(now)])
    flows = [
        (round(np.mean(now[first == old] == new) * np.sum(now == old)), old, new, place)
        for old in classes
        for place, new in enumerate(classes)
        if new != old
    ]
    later = now.copy()
    for count, old, new, place in sorted(flows, reverse=True):
        scores = np.where((now == old) & (later == old), odds[place], -1)
        later.flat[np.argsort(-scores, axis=None)[:count]] = new
    return later


def at_random(first, now, draws=10):
    """A batch of forecasts with the Markov quantities, placed anywhere."""
    rng = np.random.default_rng(0)
    shape = (len(np.unique(now)), *now.shape)
    return np.array([ranked(first, now, rng.random(shape)) for _ in range(draws)])


def by_boosting(first, now, drivers):
    """scikit-learn's defaults, on the class, the drivers, and each class's share in three boxes."""
    from scipy.ndimage import uniform_filter
    from sklearn.ensemble import HistGradientBoostingClassifier

    is_land = ~np.isnan(now)
    classes = np.unique(now[is_land])

    def features(cells):
        shares = [uniform_filter(1.0 * (cells == c), side) for c in classes for side in (3, 7, 21)]
        return np.stack([cells, *drivers, *shares], axis=-1)[is_land]

    model = HistGradientBoostingClassifier(random_state=0).fit(features(first), now[is_land])
    odds = np.zeros((len(classes), *now.shape))
    odds[:, is_land] = model.predict_proba(features(now)).T
    return ranked(first, now, odds)
