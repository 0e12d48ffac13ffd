"""The API reference, made from signatures and docstrings. `python -m` this module to write it."""

import inspect

import cagpu as ca
from tests.processes import ROOT

PAGE = ROOT / "docs" / "api.md"
_HEAD = """# API reference

`help()` on any name gives its parameters in full. Names that are not listed here are private.
"""


def _line(name, thing):
    summary = " ".join(inspect.getdoc(thing).split("\n\n")[0].split()).replace("``", "`")
    if callable(thing):
        parameters = [
            each.replace(annotation=each.empty)
            for each in inspect.signature(thing).parameters.values()
            if each.name != "self"
        ]
        name += str(inspect.Signature(parameters))
    return f"- `{name}`\\\n  {summary}"


def members(owner):
    if inspect.ismodule(owner):
        own = [n for n, x in vars(owner).items() if getattr(x, "__module__", "") == owner.__name__]
        names = getattr(owner, "__all__", own)
    else:
        names = [n for n in dir(owner) if not inspect.isdatadescriptor(getattr(owner, n))]
        names = [n for n in names if callable(getattr(owner, n))]
        names += [n for n in dir(owner) if isinstance(getattr(owner, n), property)]
    public = [(name, getattr(owner, name)) for name in names if not name.startswith("_")]
    # What the estimators inherit differs between scikit-learn's versions, and is documented there.
    return [pair for pair in public if "sklearn" not in str(getattr(pair[1], "__module__", ""))]


def reference():
    public = members(ca)
    parts = [_HEAD, "## Functions\n"]
    parts += [_line(f"ca.{name}", each) for name, each in public if inspect.isfunction(each)]
    for name, owner in public:
        if not inspect.isfunction(owner):
            parts += [f"\n## {name}\n", _line(f"ca.{name}", owner)]
            parts += [_line(f".{n}", each) for n, each in members(owner) if inspect.getdoc(each)]
    return "\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference())
