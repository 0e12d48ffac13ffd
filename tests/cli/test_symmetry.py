import numpy as np
import pytest
from PIL import Image

import cagpu as ca


@pytest.mark.parametrize(
    "options", ["", "--swarm --seed 1", "--radius 2", "--symmetry vertical --plot a.svg"]
)
def test_a_pattern_on_the_plane(cagpu, options):
    facts = cagpu(f"symmetry blinker {options}")
    best = facts["centres"][0]
    assert (best["position"], best["score"], facts["group"]) == ([0, 1], 1, "D2")


@pytest.mark.parametrize("name", ["a.png", "a.npy"])
def test_pictures_and_arrays(cagpu, backend, name):
    ca.write_pattern(name, np.pad([[1, 2], [2, 1]], [(3, 6), (1, 4)]))
    best = cagpu(f"symmetry {name} --backend {backend.name}")["centres"][0]
    assert best["position"] == [3.5, 1.5]


def test_a_palette_says_which_colour_is_which_state(cagpu, refusal):
    cells = np.pad([[1, 2], [2, 1]], [(3, 6), (1, 4)])
    white_red_blue = np.array([[255, 255, 255], [255, 0, 0], [0, 0, 255]], np.uint8)
    Image.fromarray(white_red_blue[cells]).save("a.png")
    facts = cagpu("symmetry a.png --palette white,red,blue")
    assert facts["colours"] == {"0": "#ffffff", "1": "#ff0000", "2": "#0000ff"}
    assert facts["colours"] != cagpu("symmetry a.png")["colours"]
    assert facts["centres"][0]["position"] == [3.5, 1.5]
    assert "palette" in refusal("symmetry a.png --palette white,red")
    assert "palette is for a picture" in refusal("symmetry blinker --palette white,black")


def test_no_centre_and_no_fit(cagpu, refusal):
    np.save("a.npy", np.zeros((4, 6)))
    assert cagpu("symmetry a.npy")["centres"] == []
    assert "rows to columns" in refusal("symmetry a.npy --symmetry diagonal")
