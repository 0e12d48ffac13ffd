"""Random step functions, as source code. None can overflow, divide by 0 or give a bad state."""

import numpy as np

import cagpu as ca

PARAMETERS = "x, rng, generation, position, count, share, walls, heights, weights"
MOST_SHIFTS = 4


class Writer:
    """Adds assignments. Whole numbers stay below 10,000, and wide reals are exact in float32."""

    def __init__(self, chance, ndim, features):
        self.chance, self.ndim, self.features = chance, ndim, features
        self.lines, self.shifts = [], 0
        self.names = {"whole": ["x"], "bool": [], "real": []}
        self.add("bool", "x > 0")
        self.add("real", "x * 0.1")
        if "maps" in features:
            self.names["bool"].append("walls")
            self.add("whole", "heights + x")
        if "real maps" in features:
            self.add("whole", "(weights * 2.5 * x).astype(np.int32)")
        if "places" in features:
            self.add("whole", f"(position[-1] + position[0] + generation) % {self.of(2, 4, 32)}")
        if "wide" in features:
            self.add("whole", f"position[-1] * 31 + generation * {self.of(-7, 3)}")

    def of(self, *choices):
        return self.chance.choice(choices)

    def add(self, kind, expression):
        name = f"v{len(self.lines)}"
        self.lines.append(f"{name} = {expression}")
        self.names[kind].append(name)

    def name(self, kind):
        names = self.names[kind]
        return self.chance.choice(names[-2:] if self.chance.random() < 0.6 else names)

    def shifted(self, name, may_sum=False):
        if self.shifts == MOST_SHIFTS:
            return name
        self.shifts += 1
        if may_sum:
            weights = np.reshape(
                self.chance.choices([-2, 0, 1, 1], k=3**self.ndim), [3] * self.ndim
            )
            around = self.of(repr("moore"), repr("vonneumann"), weights.tolist())
            return f"ca.neighbour_sum({name}, {around}, ndim={self.ndim})"
        shifts = tuple(self.chance.randint(-2, 2) for _ in range(self.ndim))
        return f"np.roll({name}, {shifts}, axis={tuple(range(self.ndim))})"

    def add_whole(self):
        a, b, flag = self.name("whole"), self.name("whole"), self.name("bool")
        small = self.of(2, 3, 5, 7, -3)
        expression = self.of(
            lambda: f"{a} {self.of('+', '-', '&', '|', '^')} {b}",
            lambda: f"({a} % 50 - 9) * ({b} % {self.of(3, 99)})",
            lambda: f"{a} {self.of('//', '%', '*', '+')} {self.of(small, 'count')}",
            lambda: f"np.where({b} != 0, {a} {self.of('//', '%')} {b}, 1)",
            lambda: f"np.{self.of('minimum', 'maximum')}({a}, {b})",
            lambda: f"{self.of('abs', '-', '~', 'np.sign')}({a})",
            lambda: f"np.clip({a}, -3, {self.of(4, 300)}) {self.of('<< 2', '>> 1', '** 1')}",
            lambda: f"({a} % 20) ** 3",
            lambda: f"np.where({flag}, {a}, {self.of(b, small)})",
            lambda: f"{a} + {flag}",
            lambda: f"np.array({self.chance.choices(range(-9, 99), k=7)})[{a} % 7 - 3]",
            lambda: f"np.floor({self.name('real')} * 3).astype(int)",
            lambda: self.shifted(a),
            lambda: f"{self.shifted(a)} + {self.shifted(a)}",
            lambda: f"{self.shifted(f'({a} % {self.of(2, 3, 200)})', may_sum=True)}",
            lambda: f"{self.shifted(flag, may_sum=True)} + 0",
        )()
        self.add("whole", f"np.clip({expression}, -9999, 9999)")

    def add_bool(self):
        a, b = self.name("bool"), self.name("bool")
        order = self.of("<", "<=", ">", ">=")
        comparison = self.of(order, "==", "!=")
        choices = [
            lambda: f"{a} {self.of('&', '|', '^', '+', '*', '==')} {b}",
            lambda: f"~{a}",
            lambda: (
                f"{self.name('whole')} {comparison} {self.of(self.name('whole'), 1, 2, 'count')}"
            ),
            lambda: f"{self.name('real')} {comparison} {self.of(self.name('real'), 0.3, 'share')}",
            lambda: f"np.isin({self.name('whole')}, [0, 2, 3])",
            lambda: self.shifted(a),
        ]
        if "draws" in self.features:
            p = self.of(0.3, "share", self.name("real"), f"np.where({a}, 0, 0.9)")
            p = self.of(p, "weights / 4") if "real maps" in self.features else p
            choices += 2 * [
                lambda: f"rng.random(x.shape) {order} {p}",
                lambda: f"{self.shifted('rng.random(x.shape)')} {order} {p}",
                lambda: f"rng.integers(1, {self.of(4, 4, 40)}, size=x.shape) == 2",
            ]
        self.add("bool", self.of(*choices)())

    def add_real(self):
        few = f"({self.name('whole')} % {self.of(3, 11)})"
        self.add(
            "real",
            self.of(
                f"{few} * {self.of(0.1, -0.7, 'share')}",
                f"np.{self.of('exp', 'sin', 'sqrt', 'log1p')}({few} / 3)",
                f"np.where({self.name('bool')}, {self.name('real')}, 0.2)",
                f"np.maximum({self.name('real')}, {self.name('real')})",
                f"1 - share ** {few}",
            ),
        )


def random_step(chance, ndim, states, features):
    """A function, and its source."""
    writer = Writer(chance, ndim, features)
    for _ in range(chance.randint(3, 12)):
        chance.choice(
            [writer.add_whole, writer.add_whole, writer.add_bool, writer.add_bool, writer.add_real]
        )()
    wholes, flags = writer.names["whole"], writer.names["bool"]
    total = " + ".join([*wholes[-3:], *flags[-3:]])
    lines = [*writer.lines, f"new = ({total}) % {states}", f"new[{writer.name('bool')}] //= 2"]
    source = f"def step({PARAMETERS}):\n" + "".join(
        f"    {line}\n" for line in [*lines, "return new"]
    )
    scope = {"np": np, "ca": ca}
    exec(source, scope)
    return scope["step"], source


def random_inputs(chance, space):
    numbers = np.random.default_rng(chance.getrandbits(32))
    lowest, highest = chance.choice([(0, 3), (-3, 5), (0, 300), (-5000, 5000)])
    return {
        "count": chance.randint(1, 4),
        "share": chance.random(),
        "walls": numbers.random(space) < 0.3,
        "heights": numbers.integers(lowest, highest, space, np.int16),
        "weights": numbers.integers(-8, 32, space) / 8,
    }
