"""Rules of the source that no linter checks."""

import ast
import inspect
import re
from collections import defaultdict

import cagpu as ca
from tests import reference
from tests.processes import ROOT

SOURCES = [*ROOT.glob("cagpu/**/*.py"), *ROOT.glob("backends/cagpu_backends/**/*.py")]


def is_private(name):
    return name.startswith("_") and not name.endswith("_")


def test_a_private_name_is_used_only_in_a_package_that_defines_it():
    defined, used = defaultdict(set), set()
    for path in SOURCES:
        is_top = path.parent.name == "cagpu"
        package = path if is_top else path.parent
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            match node:
                case ast.Attribute(ctx=ast.Load()):
                    used.add((package, node.attr))
                case ast.ImportFrom():
                    used.update((package, each.name) for each in node.names)
                case ast.Attribute(attr=name) | ast.Name(id=name) | ast.FunctionDef(name=name):
                    defined[package].add(name)
    named_tuples = {"_replace", "_asdict", "_fields"}
    strays = {(str(at), name) for at, name in used if is_private(name) and name not in defined[at]}
    assert {each for each in strays if each[1] not in named_tuples} == set()


def test_every_public_name_documents_its_parameters():
    things = dict(reference.members(ca))
    for name, owner in list(things.items()):
        if not inspect.isfunction(owner):
            things |= {f"{name}.{own}": each for own, each in reference.members(owner)}
    missing = {}
    for name, thing in things.items():
        if callable(thing) and getattr(thing, "__module__", "").startswith("cagpu"):
            words = set(re.findall(r"\w+", inspect.getdoc(thing) or ""))
            parameters = set(inspect.signature(thing).parameters) - {"self"}
            missing[name] = {each for each in parameters - words if not is_private(each)}
    assert {name: each for name, each in missing.items() if each} == {}


def test_no_test_returns_early():
    early = [
        f"{path.name}:{inner.lineno}"
        for path in ROOT.glob("tests/**/test_*.py")
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.FunctionDef) and node.name.startswith("test_")
        for inner in ast.walk(node)
        if isinstance(inner, ast.Return) and inner.value is None
    ]
    assert early == []
