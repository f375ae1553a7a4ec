"""An adapter's source without the branches that one setup never takes."""

import ast
from collections.abc import Mapping, Sequence
from types import SimpleNamespace

import libcst as cst

from samestep.export.pruning import code_of

_PLAIN = (ast.Expression, ast.Compare, ast.cmpop, ast.Constant, ast.Tuple, ast.UnaryOp, ast.Not, ast.expr_context)
_HOLDERS = ("job", "setup", "self.job")
_ATOMS = (cst.Name, cst.Attribute, cst.Call, cst.Subscript, cst.BaseString, cst.BaseNumber, cst.Dict, cst.List)

Statements = Sequence[cst.BaseStatement]


def specialized(source: str, known: Mapping[str, object]) -> cst.Module:
    """`known` has attributes of the job and of the setup. `program` loses the arguments that follow its graph."""
    return cst.parse_module(source).visit(_Specializer(known))


class _Specializer(cst.CSTTransformer):
    def __init__(self, known: Mapping[str, object]) -> None:
        self.known = known

    def leave_BooleanOperation(self, _: cst.BooleanOperation, node: cst.BooleanOperation) -> cst.BaseExpression:
        if (left := self._truth(node.left)) is None:
            return node
        return _atom(node.left if left == isinstance(node.operator, cst.Or) else node.right)

    def leave_IfExp(self, _: cst.IfExp, node: cst.IfExp) -> cst.BaseExpression:
        return node if (truth := self._truth(node.test)) is None else _atom(node.body if truth else node.orelse)

    def leave_Call(self, _: cst.Call, node: cst.Call) -> cst.Call:
        if not (isinstance(node.func, cst.Name) and node.func.value == "program" and len(node.args) > 1):
            return node
        return node.with_changes(args=[node.args[0].with_changes(comma=cst.MaybeSentinel.DEFAULT)])

    def leave_IndentedBlock(self, _: cst.IndentedBlock, block: cst.IndentedBlock) -> cst.IndentedBlock:
        reached: list[cst.BaseStatement] = []
        for statement in (each for own in block.body for each in self._taken(own)):
            reached.append(statement)
            if isinstance(statement, cst.SimpleStatementLine) and isinstance(statement.body[0], cst.Return | cst.Raise):
                break
        return block.with_changes(body=reached)

    def _taken(self, statement: cst.BaseStatement) -> Statements:
        if not isinstance(statement, cst.If) or (truth := self._truth(statement.test)) is None:
            return [statement]
        branch = statement if truth else statement.orelse
        if not truth and isinstance(branch, cst.If):
            return self._taken(branch)
        return cst.ensure_type(branch.body, cst.IndentedBlock).body if branch else []

    def _truth(self, test: cst.BaseExpression) -> bool | None:
        """None unless it compares what is known with constants."""
        if isinstance(test, cst.BooleanOperation):
            decisive = isinstance(test.operator, cst.Or)
            return decisive if self._truth(test.right) == decisive else None
        tree = ast.parse(f"({code_of(test)})", mode="eval")
        if not self._is_known(tree):
            return None
        holder = SimpleNamespace(**self.known)
        return bool(
            eval(compile(tree, "", "eval"), {"job": holder, "setup": holder, "self": SimpleNamespace(job=holder)})
        )

    def _is_known(self, node: ast.AST) -> bool:
        if isinstance(node, ast.Attribute):
            return node.attr in self.known and ast.unparse(node.value) in _HOLDERS
        return isinstance(node, _PLAIN) and all(map(self._is_known, ast.iter_child_nodes(node)))


def _atom(node: cst.BaseExpression) -> cst.BaseExpression:
    """Safe in any place where the expression around it stood."""
    bare = isinstance(node, _ATOMS) or node.lpar
    return node if bare else node.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()])
