"""The layers of ARCHITECTURE.md, and who may know a protocol's or a model's name."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

from secure_vfl.models.families import FAMILIES
from secure_vfl.protocols.methods import METHODS, SAMPLERS

ROOT = Path(__file__).parent.parent
PACKAGE = ROOT / "secure_vfl"
TREES = {
    path.relative_to(PACKAGE): ast.parse(path.read_text("utf-8")) for path in PACKAGE.rglob("*.py")
}


def layers():
    """From the page's table: each part of the package, and its layer's number."""
    rows = re.findall(r"^\| (\d+) \| (.*?) \|", (ROOT / "ARCHITECTURE.md").read_text("utf-8"), re.M)
    return {x: int(number) for number, parts in rows for x in re.findall(r"`(\w+)[./]", parts)}


def imported(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{'.' * node.level}{node.module}.{own.name}" for own in node.names)
        elif isinstance(node, ast.Import):
            yield from (own.name for own in node.names)


def upward_imports(trees):
    layer = layers()
    for path, tree in trees.items():
        own = path.parts[0].removesuffix(".py")
        for name in imported(tree):
            first, other, *_ = f"{name}.".split(".")
            if not first or (first == PACKAGE.name and other != own and layer[other] >= layer[own]):
                yield f"{path} imports {name}"


def test_every_part_is_in_a_layer():
    assert {path.parts[0].removesuffix(".py") for path in TREES} == set(layers())


def test_imports_point_down():
    assert list(upward_imports(TREES)) == []


@pytest.mark.parametrize(
    "line",
    ["import secure_vfl.lab.pooled", "from secure_vfl import jobs", "from ..api import groups"],
)
def test_an_import_that_points_up_is_found(line):
    assert len([*upward_imports({Path("runtime/new.py"): ast.parse(line)})]) == 1


def test_no_modules_import_each_other_in_a_circle():
    modules = {
        ".".join([PACKAGE.name, *path.with_suffix("").parts]): x for path, x in TREES.items()
    }
    needs = {
        module: {x for name in imported(tree) for x in (name, name.rpartition(".")[0])} & {*modules}
        for module, tree in modules.items()
    }
    assert len([*TopologicalSorter(needs).static_order()]) == len(modules)


def name_tests(tree):
    """Comparisons with a sampler's, protocol's or model's name, and matches on one."""
    names = {own.name for each in (SAMPLERS, METHODS, FAMILIES) for own in each.own()}
    for node in ast.walk(tree):
        if isinstance(node, ast.Compare | ast.MatchValue):
            sides = (
                [node.left, *node.comparators] if isinstance(node, ast.Compare) else [node.value]
            )
            sides += [item for side in sides for item in getattr(side, "elts", [])]
            named = any(isinstance(x, ast.Constant) and x.value in names for x in sides)
            chosen = any(getattr(x, "attr", "") in ("model", "sampler", "protocol") for x in sides)
            yield from [ast.unparse(node)] if named or chosen else []


def test_no_code_tests_the_name_of_a_protocol_a_sampler_or_a_model():
    assert {str(path) for path, tree in TREES.items() if any(name_tests(tree))} == {
        "migrations.py"
    }  # It knows what each name meant in earlier releases.


@pytest.mark.parametrize(
    "line", ["x == 'ridge'", "x in ('gram', y)", "settings.sampler != UNIFORM"]
)
def test_such_a_test_is_found(line):
    assert list(name_tests(ast.parse(line))) == [line]


PAGES = {path.stem: path.read_text("utf-8") for path in ROOT.glob("protocols/*.md")}
PROTOCOLS = [path for path in TREES if path.parts[0] == "protocols" or path.name == "protocol.py"]


@pytest.mark.parametrize("path", PROTOCOLS, ids=str)
def test_role_functions_have_docstrings_and_name_their_steps_as_a_page_does(path):
    functions = [x for x in ast.walk(TREES[path]) if isinstance(x, ast.AsyncFunctionDef)]
    roles = [x for x in functions if x.name[0] != "_" and "me" in [own.arg for own in x.args.args]]
    assert [own.name for own in roles if not ast.get_docstring(own)] == []
    steps = re.findall(r"# (\d+|[a-c])\.(?: (.*))?$", (PACKAGE / path).read_text("utf-8"), re.M)
    assert any(all(f"{n}. **{name}.**" in page for n, name in steps) for page in PAGES.values())


@pytest.mark.parametrize("name", sorted(PAGES.keys() - {"README"}))
def test_a_protocols_page_has_a_sequence_diagram(name):
    assert "```mermaid\nsequenceDiagram\n" in PAGES[name]


def test_every_link_in_the_docs_leads_somewhere():
    def anchors(path):
        titles = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
        return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}

    for page in (*ROOT.glob("*.md"), *ROOT.glob("[a-z]*/*.md")):
        for file, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text("utf-8")):
            target = page.parent / file if file else page
            assert target.exists() and (not anchor or anchor in anchors(target)), (
                page,
                file,
                anchor,
            )
