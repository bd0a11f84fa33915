"""The structure that docs/architecture.md describes, read from the source."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PACKAGE = ROOT / "gpuensemble"


def layers():
    """Each package's row in the table of the layout, from the top."""
    rows = re.findall(
        r"^\| (`gpuensemble/.*?) \|", (ROOT / "docs/architecture.md").read_text(), re.M
    )
    return {
        name: depth
        for depth, row in enumerate(rows)
        for name in re.findall(r"`gpuensemble/(\w+)`", row)
    }


def nodes_in(*paths):
    for path in paths:
        for file in [path] if path.is_file() else sorted(path.rglob("*.py")):
            nodes = list(ast.walk(ast.parse(file.read_text(encoding="utf-8"))))
            pieces = {part for n in nodes if isinstance(n, ast.JoinedStr) for part in n.values}
            for node in (n for n in nodes if n not in pieces):  # a piece of an f-string is no name
                yield f"{file.relative_to(ROOT)}:{getattr(node, 'lineno', 0)}", node


def modules_of(node):
    if isinstance(node, ast.ImportFrom):
        assert node.level == 0, "imports are absolute"
        return [f"{node.module}.{alias.name}" for alias in node.names]
    return [alias.name for alias in node.names] if isinstance(node, ast.Import) else []


def test_imports_point_down():
    depths = layers()
    assert depths.keys() == {path.parent.name for path in PACKAGE.glob("*/__init__.py")}
    upward = [
        f"{place} imports {module}"
        for package, depth in depths.items()
        for place, node in nodes_in(PACKAGE / package)
        for module in modules_of(node)
        if module.startswith("gpuensemble.") and depths.get(module.split(".")[1], depth) < depth
    ]
    assert upward == []


def test_kernels_import_nothing_of_the_package():
    imported = (modules_of(node) for _, node in nodes_in(ROOT / "kernels/gpuensemble_kernels"))
    assert "gpuensemble" not in {name.split(".")[0] for names in imported for name in names}


def is_on_self(node):
    return isinstance(node.value, ast.Name) and node.value.id == "self"


def private_names_of_estimators():
    names = {"_file_notation"}  # which no method sets
    for _, node in nodes_in(PACKAGE / "estimators"):
        if isinstance(node, ast.Attribute) and is_on_self(node):
            names.add(node.attr)
        for item in node.body if isinstance(node, ast.ClassDef) else ():
            targets = getattr(item, "targets", [getattr(item, "target", item)])
            names.update(getattr(each, "name", getattr(each, "id", "")) for each in targets)
    return {name for name in names if re.match("_[a-z]", name)} - {"_replace"}


def test_private_attributes_of_estimators_stay_in_their_package():
    """Also as text, for `vars` and `getattr`. Of the lower layers only `calls` sees estimators."""
    private, depths = private_names_of_estimators(), layers()
    assert {"_model", "_members", "_fitting", "_validate_params", "_widths"} <= private
    above = [PACKAGE / name for name, depth in depths.items() if depth < depths["estimators"]]
    reads = [
        place
        for place, node in nodes_in(*above, PACKAGE / "backends/calls.py")
        if (isinstance(node, ast.Attribute) and not is_on_self(node) and node.attr in private)
        or (isinstance(node, ast.Constant) and node.value in private)
    ]
    assert reads == []
