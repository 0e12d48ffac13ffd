import math
from collections import defaultdict
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cagpu as ca
from cagpu.symmetry import centres, matches
from tests.grids import GLIDER, grid, soup

IMAGES = {
    "point": lambda i, j, r, c: (2 * r - i, 2 * c - j),
    "quarter_turn": lambda i, j, r, c: (r - c + j, r + c - i),
    "horizontal": lambda i, j, r, c: (2 * r - i, j),
    "vertical": lambda i, j, r, c: (i, 2 * c - j),
    "diagonal": lambda i, j, r, c: (r - c + j, c - r + i),
    "antidiagonal": lambda i, j, r, c: (r + c - j, r + c - i),
}
KINDS = [*IMAGES, "four_axes"]
TURNING = ("quarter_turn", "diagonal", "antidiagonal", "four_axes")


def brute(cells, kind, r, c, radius, periodic):
    """The score, the evidence, the cells that equal their image, and the map itself."""
    if kind in TURNING and (r + c) % 1:
        return np.nan, np.nan, [], None
    if kind == "four_axes":
        scores, evidence, kept, maps = zip(
            *(brute(cells, each, r, c, radius, periodic) for each in KINDS[2:6]), strict=True
        )
        return np.mean(scores), np.mean(evidence), [cell for each in kept for cell in each], maps
    height, width = cells.shape
    pairs = []
    for i, j in product(range(height), range(width)):
        if periodic:  # the copy of the cell that is nearest to the centre
            i = i - height * math.floor((i - r) / height + 0.5)
            j = j - width * math.floor((j - c) / width + 0.5)
        k, m = map(int, IMAGES[kind](i, j, r, c))
        has_image = periodic or (0 <= k < height and 0 <= m < width)
        is_in_window = not radius or max(abs(i - r), abs(j - c)) <= radius
        if has_image and is_in_window:
            pairs.append(((i % height, j % width), (k % height, m % width)))
    own, images = ([cells[pair[side]] for pair in pairs] for side in (0, 1))
    chance = np.equal.outer(own, images).mean() if pairs else 1
    score = (np.equal(own, images).mean() - chance) / (1 - chance) if chance < 1 else np.nan
    evidence = sum(cell != image for cell, image in pairs) * (1 - chance)
    kept = [cell for cell, image in pairs if cells[cell] == cells[image]]
    return score, evidence, kept, frozenset(pairs)


@st.composite
def cases(draw, kind, radii=(None, None, 1, 2, 9), least_side=1):
    """Cells, a radius and whether they are a torus, such that the kind of symmetry fits."""
    height = draw(st.integers(least_side, 7))
    width = draw(st.integers(max(least_side, 2), 7))
    radius = draw(st.sampled_from(radii))
    periodic = draw(st.booleans())
    window_is_narrower = radius and 2 * radius < min(height, width)
    if periodic and kind in TURNING and not window_is_narrower:
        height = width
    states = draw(st.sampled_from([2, 2, 3, 12]))
    return soup((height, width), states, draw(st.integers(0, 99))), radius, periodic


@pytest.mark.parametrize("kind", KINDS)
def test_the_map_equals_brute_force(backend, kind):
    @settings(max_examples=40 if backend.name == "numpy" else 3)
    @given(cases(kind))
    def check(case):
        cells, radius, periodic = case
        scores = ca.symmetry_map(
            backend.asarray(cells), kind, radius=radius, boundary="periodic" if periodic else "open"
        )
        expected = [
            [
                brute(cells, kind, r / 2, c / 2, radius, periodic)[0]
                for c in range(2 * cells.shape[1])
            ]
            for r in range(2 * len(cells))
        ]
        assert isinstance(scores, backend.kind)
        np.testing.assert_allclose(ca.to_numpy(scores), expected, atol=1e-6)

    check()


def distance_to_foreground(cells, kept, centre, periodic):
    """The sum of the squared distances from a centre to the kept cells of the foreground."""
    background = np.bincount(cells.ravel()).argmax()
    foreground = np.reshape([cell for cell in kept if cells[cell] != background], (-1, 2))
    distances = np.abs(foreground - centre)
    if periodic:
        distances = np.minimum(distances, cells.shape - distances)
    return np.square(distances).sum()


def expected_ranks(cells, kind, radius, periodic):
    """The rank of each position that should be listed: for each map, the most central one."""
    ends_at_last_cell = not periodic and not radius
    rows, columns = (np.arange(2 * side - ends_at_last_cell) / 2 for side in cells.shape)
    by_map = defaultdict(list)
    for centre in product(rows, columns):
        score, evidence, kept, pairs = brute(cells, kind, *centre, radius, periodic)
        if np.isnan(score):
            continue
        if radius:
            key = centre
        elif periodic:
            key = pairs
        else:  # two maps may agree on all cells of a picture, but not on where the origin goes
            key = pairs, IMAGES.get(kind, IMAGES["point"])(0, 0, *centre)
        rank = score if periodic and not radius else score * evidence**0.5
        by_map[key].append((distance_to_foreground(cells, kept, centre, periodic), centre, rank))
    return {centre: rank for _, centre, rank in map(min, by_map.values())}


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=25)
@given(data=st.data())
def test_centres_are_ranked_and_placed_as_defined(kind, data):
    # On narrower tori, different maps give one permutation.
    cells, radius, periodic = data.draw(cases(kind, radii=(None, 1), least_side=3))
    ranks = expected_ranks(cells, kind, radius, periodic)
    boundary = "periodic" if periodic else "open"
    found = ca.find_symmetry(cells, kind, radius=radius, boundary=boundary, top=999)
    assert sorted(centre.position for centre in found) == sorted(ranks)
    assert (np.diff([ranks[centre.position] for centre in found]) < 1e-9).all()


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=15)
@given(data=st.data())
def test_listed_centres_have_their_own_scores_on_grids_of_any_size(kind, data):
    cells, radius, periodic = data.draw(cases(kind))
    boundary = "periodic" if periodic else "open"
    found = ca.find_symmetry(cells, kind, radius=radius, boundary=boundary)
    expected = [brute(cells, kind, *centre.position, radius, periodic)[0] for centre in found]
    assert [centre.score for centre in found] == pytest.approx(expected)


def test_known_values():
    cell = np.pad([[1]], (10, 53))
    (best,) = ca.find_symmetry(cell, top=1)
    assert (best.position, best.score) == ((10, 10), 1)
    exact = np.argwhere(ca.symmetry_map(cell, "four_axes") > 0.99) / 2
    assert exact.tolist() == [[10, 10], [42, 42]]
    assert ca.find_symmetry(np.pad(GLIDER, (0, 13)))[0].score == pytest.approx(743 / 1255)


@pytest.mark.parametrize(("side", "density"), [(1024, 0.5), (1021, 0.5), (4096, 0.3)])
def test_counts_stay_exact(side, density):
    cells = ca.random_grid((side, side), density=density, seed=0)
    cells[: side // 2] = np.arange(side) % 2  # stripes put much of the energy in one frequency
    scores = ca.symmetry_map(cells)
    chance = cells.mean() ** 2 + (1 - cells.mean()) ** 2
    for rows, columns in soup((12, 2), 256).tolist():
        images = np.roll(cells[::-1, ::-1], (rows + 1, columns + 1), (0, 1))
        share = scores[rows, columns] * (1 - chance) + chance
        assert share * side**2 == pytest.approx(np.count_nonzero(cells == images), abs=1e-3)


def test_a_batch_gives_nested_lists_and_a_uniform_grid_none(backend):
    cells = np.stack([np.pad([[1, 1]], [(2, 5), (3, 3)]), np.ones((8, 8), int)])[None]
    for options in ({}, {"radius": 2}, {"boundary": "open"}):
        ((first, second),) = ca.find_symmetry(backend.asarray(cells), **options)
        assert (first[0].position, second) == ((2, 3.5), [])
    assert "uniform" in repr(second)


@pytest.mark.parametrize(
    ("group", "text"),
    [
        ("C1", ".#. ..# ###"),
        ("C2", "##. .##"),
        ("C4", ".#.. .### ###. ..#."),
        ("D1", "## #."),
        ("D2", "###"),
        ("D2", "#. .#"),
        ("D4", "## ##"),
    ],
)
def test_groups(group, text):
    cells = np.roll(np.pad(grid(text), [(0, 9 - n) for n in grid(text).shape]), -1, (0, 1))
    assert ca.symmetry_group(grid(text)) == ca.symmetry_group(cells, boundary="periodic") == group


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"symmetry": "diagonal"}, "rows to columns"),
        ({"symmetry": "round"}, "'round'"),
        ({"boundary": "fixed"}, "'open'"),
        ({"radius": 0}, "radius is 0"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        ca.find_symmetry(soup((4, 5)), **options)


def test_counts_stay_exact_where_float32_transforms_are_poor(backend, monkeypatch):
    transform = matches._correlation_spectrum

    def poorly(*arguments):
        spectrum = transform(*arguments)
        return spectrum * 1.1 if spectrum.dtype == np.complex64 else spectrum

    cells = soup((20, 20), 3)
    expected = ca.symmetry_map(cells)
    monkeypatch.setattr(matches, "_correlation_spectrum", poorly)
    actual = ca.to_numpy(ca.symmetry_map(backend.asarray(cells)))
    np.testing.assert_allclose(actual, expected, atol=1e-6)


@pytest.mark.parametrize("kind", ["point", "quarter_turn", "four_axes"])
@pytest.mark.parametrize("boundary", ["periodic", "open"])
def test_centres_are_placed_alike_in_stacks_of_any_size(backend, kind, boundary, monkeypatch):
    cells = np.pad(soup((6, 6), 3), [(9, 1), (2, 8)])
    stacked = ca.find_symmetry(backend.asarray(cells), kind, boundary=boundary, top=6)
    monkeypatch.setattr(centres, "_STACKS_PER_CHUNK", 1 << 40)
    one_by_one = ca.find_symmetry(cells, kind, boundary=boundary, top=6)
    assert [each.position for each in stacked] == [each.position for each in one_by_one]
