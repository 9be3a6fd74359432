import ast
from pathlib import Path

import swarmfit

LAYERS = [("cli",), ("papers",), ("mri", "xray", "tuning"), ("nn", "analysis"), ("optimize",)]


def test_imports_point_one_way():
    root, depth = (
        Path(swarmfit.__file__).parent,
        {name: n for n, names in enumerate(LAYERS) for name in names},
    )
    for package, own in depth.items():
        for file in (root / package).rglob("*.py"):
            nodes = ast.walk(ast.parse(file.read_text("utf-8")))
            paths = [
                f"{n.module}.{alias.name}"
                for n in nodes
                if isinstance(n, ast.ImportFrom)
                for alias in n.names
            ]
            used = {path.split(".")[1] for path in paths if path.startswith("swarmfit.")}
            assert all(depth.get(other, 9) > own for other in used - {package}), file


def test_without_torch_its_users_name_the_extra_and_the_rest_works(python):
    code = """
import sys
class NoTorch:
    def find_spec(name, *_):
        if name == "torch":
            raise ModuleNotFoundError(name=name)
sys.meta_path.insert(0, NoTorch)
from swarmfit import *
import swarmfit as sf
print(len(compare(functions.sphere, runs=2, maxiter=2).rows()))
for use in (lambda: tune(functions.sphere, [(0, 1)]), lambda: sf.nn, lambda: sf.mri):
    try:
        use()
    except ModuleNotFoundError as error:
        print('".[torch]"' in str(error))
"""
    assert python(code).split() == ["4", "True", "True", "True"]
