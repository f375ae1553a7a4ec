"""Of an adapter and of samestep, only the definitions that some code can reach, as the files of one package.

A method stays if anything that stays names an attribute like it, so a table keeps only the model's operators.
"""

import ast
import importlib.util
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache as remembered
from graphlib import TopologicalSorter
from pathlib import Path

import libcst as cst

SHARED = "description"  # the module that holds whatever the adapter imports from samestep
_STAND_INS = {"samestep.graph.source": Path(__file__).with_name("templates") / "program.py"}
_DOCSTRING = '"""The records that the recipe reads: the model\'s graph, the optimizer and the job."""\n'

Statement = cst.SimpleStatementLine | cst.BaseCompoundStatement


@dataclass
class _Module:
    """`name` is dotted for one of samestep's, and else that of a file of the adapter."""

    name: str
    tree: cst.Module
    imported: dict[str, tuple[str, str]] = field(default_factory=dict)  # a module, and its definition or nothing
    foreign: set[str] = field(default_factory=set)  # the names that it imports from libraries
    wanted: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        for node in ast.parse(self.tree.code).body:
            if isinstance(node, ast.ImportFrom) and (node.level or _is_shared(node.module or "")):
                for each in node.names:
                    self.imported[each.asname or each.name] = (
                        (node.module, each.name) if node.module else (each.name, "")
                    )
            elif isinstance(node, ast.Import | ast.ImportFrom):
                self.foreign |= {each.asname or each.name for each in node.names} - {"model"}


def pruned(
    read: Callable[[str], cst.Module], roots: Iterable[tuple[str, str]], attributes: Iterable[str]
) -> dict[str, str]:
    """The source of each file, by its module. `read` gives an adapter's module, and `roots` are its definitions."""
    pruner = _Pruner(read, set(attributes))
    for module, name in roots:
        pruner.want(module, name)
    pruner.settle()
    kept = {name: pruner.kept(each) for name, each in pruner.modules.items() if each.wanted}
    files = {name: _with_own_imports(tree) for name, tree in kept.items() if not _is_shared(name)}
    shared = [each for name in pruner.shared_order() if name in kept for each in kept[name].body[1:]]
    imports = {code_of(each).strip() + "\n" for each in shared if _is_import(each) and "samestep" not in code_of(each)}
    head = _DOCSTRING + "".join(sorted(imports, key=lambda each: "__future__" not in each))
    return files | {SHARED: head + cst.Module([each for each in shared if not _is_import(each)]).code}


def attributes_in(source: str) -> set[str]:
    return {node.attr for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Attribute)}


class _Pruner:
    def __init__(self, read: Callable[[str], cst.Module], attributes: set[str]) -> None:
        self.read, self.attributes, self.modules = read, attributes, dict[str, _Module]()

    def module(self, name: str) -> _Module:
        if name not in self.modules:
            self.modules[name] = _Module(name, _shared(name) if _is_shared(name) else self.read(name))
        return self.modules[name]

    def want(self, module: str, name: str) -> None:
        own = self.module(module)
        if name not in own.imported:
            own.wanted.add(name)
        elif own.imported[name][1]:
            self.want(*own.imported[name])

    def settle(self) -> None:
        def size() -> int:
            return len(self.attributes) + sum(len(each.wanted) for each in self.modules.values())

        before = -1
        while before != (before := size()):
            for module in [each for each in self.modules.values() if each.wanted]:
                for node in ast.walk(ast.parse(self.kept(module).code)):
                    self._note(module, node)

    def _note(self, module: _Module, node: ast.AST) -> None:
        if isinstance(node, ast.Name):
            self.want(module.name, node.id)
        elif isinstance(node, ast.Attribute):
            source, definition = module.imported.get(getattr(node.value, "id", ""), ("", ""))
            if source and not definition:
                self.want(source, node.attr)
            elif ast.unparse(node).partition(".")[0] not in module.foreign or "(" in ast.unparse(node):
                self.attributes.add(node.attr)

    def kept(self, module: _Module) -> cst.Module:
        local = module.imported.keys() | {name for each in module.tree.body for name in _defined(each)}
        body = _without_strays(
            [each for each in module.tree.body if _stays(each, module.wanted, local)], module.tree.body
        )
        return module.tree.with_changes(body=[self._thinned(each, local) for each in body])

    def _thinned(self, statement: Statement, local: set[str]) -> Statement:
        """A class of the framework's own kind keeps all its methods, since the framework calls them."""
        if not isinstance(statement, cst.ClassDef) or not {code_of(each.value) for each in statement.bases} <= local:
            return statement
        members = cst.ensure_type(statement.body, cst.IndentedBlock).body

        def stays(member: cst.BaseStatement) -> bool:
            is_field = isinstance(member, cst.SimpleStatementLine) and isinstance(member.body[0], cst.AnnAssign)
            names = _defined(member)
            return is_field or not names or any(each in self.attributes or each.startswith("__") for each in names)

        return statement.with_deep_changes(statement.body, body=list(filter(stays, members)))

    def shared_order(self) -> list[str]:
        """Each of samestep's modules after those that it imports."""
        needs = {name: {source for source, _ in each.imported.values()} for name, each in self.modules.items()}
        return list(filter(_is_shared, TopologicalSorter(needs).static_order()))


def _stays(statement: Statement, wanted: set[str], local: set[str]) -> bool:
    """A statement that defines nothing, such as `f.defvjp(...)`, goes with the first definition that it names."""
    if names := _defined(statement):
        return not wanted.isdisjoint(names)
    named = (node.id for node in ast.walk(ast.parse(code_of(statement))) if isinstance(node, ast.Name))
    return next((each in wanted for each in named if each in local), True)


@remembered
def _defined(statement: cst.BaseStatement) -> list[str]:
    if isinstance(statement, cst.FunctionDef | cst.ClassDef):
        return [statement.name.value]
    nodes = ast.walk(ast.parse(code_of(statement)))
    return [node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)]


def _without_strays(body: Sequence[Statement], all_of: Sequence[Statement]) -> Iterator[Statement]:
    """A string below a constant goes with that constant."""
    kept, last = set(map(id, body)), True
    for each in all_of:
        last = id(each) in kept and (last or not _is_text(each))
        if last:
            yield each


def _with_own_imports(tree: cst.Module) -> str:
    """Those that are no longer used are left for ruff to remove."""
    return re.sub(r"(?m)^from samestep\S* import", f"from .{SHARED} import", tree.code)


def _shared(name: str) -> cst.Module:
    spec = importlib.util.find_spec(name)
    assert spec and spec.origin
    return cst.parse_module(Path(_STAND_INS.get(name, spec.origin)).read_text("utf-8"))


def _is_shared(name: str) -> bool:
    return name.startswith("samestep.")


def _is_import(statement: Statement) -> bool:
    return isinstance(statement, cst.SimpleStatementLine) and isinstance(statement.body[0], cst.Import | cst.ImportFrom)


def _is_text(statement: Statement) -> bool:
    first = statement.body[0] if isinstance(statement, cst.SimpleStatementLine) else None
    return isinstance(first, cst.Expr) and isinstance(first.value, cst.SimpleString)


@remembered
def code_of(node: cst.CSTNode) -> str:
    return cst.Module([]).code_for_node(node)
