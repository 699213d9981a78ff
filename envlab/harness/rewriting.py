"""Rewrites the ordinary Python that the sandbox lacks into Python that it runs."""

import ast
import re
from dataclasses import dataclass
from functools import lru_cache
from importlib.resources import files

from envlab.core.errors import ComponentError
from envlab.harness.outline import parse

POLYFILLS = files("envlab.harness").joinpath("polyfills.txt").read_text()
# `_re_sub` stands for `re.sub`, and so on.
MEMBERS = set(re.findall(r"(?m)^(?:def )?_(\w+)", POLYFILLS))
ABSENT = ("envharness", "operator", "string")  # modules whose names come from elsewhere
STOP_EARLY = ("next", "any", "all")
ITERATORS = ("map", "filter", "zip", "enumerate", "reversed")  # lists, in the sandbox
# What to write in place of the rest, by the words in which the sandbox refuses it.
ADVICE = {
    "yield": "Build a list and return it.",
    "'del' statement": "Set the attribute to None.",
    "method decorators": "Write a plain method.",
    "subclassing": "Raise ValueError, or keep the list or dict in an attribute of a plain class.",
    "No module named|cannot import name|name '(operator|string)'|module '\\w+' has no": (
        "The sandbox has the usual parts of re, json, math, random, collections, itertools, "
        "functools, copy and dataclasses. Write the rest as a plain function."
    ),
    "name '(vars|dir|globals|delattr)'|'__dict__'": "Name each attribute, or use getattr.",
    "'(maketrans|translate)'": "Use str.replace.",
    "is not an iterator": "Wrap it in iter().",
}


@dataclass(frozen=True)
class Program:
    """A Contract as the sandbox runs it."""

    code: str
    lines: dict[int, int]  # the author's line for each of the code's. Empty if nothing changed


def advice(said: str) -> str:
    """Return what to write in place of something that the sandbox has refused, if that is known."""
    return next((f". {text}" for words, text in ADVICE.items() if re.search(words, said)), "")


@lru_cache(256)
def rewritten(source: str, label: str) -> Program:
    """Return a Contract's source as the sandbox can run it, or raise `ComponentError`."""
    tree = parse(source, label)
    try:
        before = ast.dump(tree)
        tree = ast.fix_missing_locations(_Rewriter(tree).visit(tree))
        if ast.dump(tree) == before:
            return Program(source, {})
        code = ast.unparse(tree)
    except (RecursionError, ValueError) as error:
        raise ComponentError("syntax", f"{label} is nested too deeply. Simplify it.") from error
    pairs = zip(_statements(parse(code, label)), _statements(tree), strict=True)
    return Program(code, {new.lineno: old.lineno for new, old in pairs})


class _Rewriter(ast.NodeTransformer):
    def __init__(self, tree: ast.Module) -> None:
        nodes = list(ast.walk(tree))
        imports = [alias for node in nodes if isinstance(node, ast.Import) for alias in node.names]
        self.modules = {alias.asname or alias.name: alias.name for alias in imports}
        classes = [node for node in nodes if isinstance(node, ast.ClassDef)]
        self.classes = {owner.name for owner in classes}
        methods = [m for owner in classes for m in owner.body if isinstance(m, ast.FunctionDef)]
        self.properties = {m.name for m in methods if _decorator(m) == "property"}
        self.unbound = {m.name for m in methods if _decorator(m) in ("staticmethod", "classmethod")}
        self.eager: list[ast.GeneratorExp] = []
        self.bases: list[ast.expr] = []  # of the class that is being visited
        self.instance = "None"  # the name of its method's first argument

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        outer = (self.bases, self.instance)
        self.bases = node.bases
        for statement in node.body:
            if isinstance(statement, ast.FunctionDef):
                _undecorate(statement)
                self.instance = next((argument.arg for argument in statement.args.args), "None")
            self.generic_visit(statement)
        self.bases, self.instance = outer
        return node

    def visit_Import(self, node: ast.Import) -> ast.AST:
        node.names = [alias for alias in node.names if alias.name.partition(".")[0] not in ABSENT]
        return node if node.names else ast.copy_location(ast.Pass(), node)

    def visit_ImportFrom(self, node: ast.ImportFrom) -> list[ast.stmt]:
        if (node.module or "").startswith("envharness"):  # the prelude has bound these names
            return [ast.copy_location(ast.Pass(), node)]
        ours = [alias for alias in node.names if f"{node.module}_{alias.name}" in MEMBERS]
        node.names = [alias for alias in node.names if alias not in ours]
        bound = [_statement(f"{a.asname or a.name} = _{node.module}_{a.name}", node) for a in ours]
        return [node, *bound] if node.names else bound

    def visit_Delete(self, node: ast.Delete) -> list[ast.stmt]:
        statements: list[ast.stmt] = []
        for target in node.targets:
            match self.visit(target):
                case ast.Name(name):
                    statements.append(_statement(f"{name} = None", node))
                case ast.Subscript(container, key):
                    if isinstance(key, ast.Slice):
                        parts = (key.lower, key.upper, key.step)
                        key = _call("slice", *(part or ast.Constant(None) for part in parts))
                    statements.append(ast.Expr(_call("_delete", container, key)))
                case ast.Tuple(targets) | ast.List(targets):
                    statements += self.visit_Delete(ast.copy_location(ast.Delete(targets), node))
                case other:
                    statements.append(ast.Delete([other]))
        return [ast.copy_location(statement, node) for statement in statements]

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        self.generic_visit(node)
        name = ast.Constant(node.attr)
        match node.value:
            case _ if not isinstance(node.ctx, ast.Load):
                return node
            case ast.Call(ast.Name("super")):
                return _call("_inherited", ast.List(self.bases), name, ast.Name(self.instance))
            case ast.Name(owner) if owner in self.classes and node.attr in self.unbound:
                return _call("_inherited", ast.List([node.value]), name, node.value)
            case ast.Name(owner) if f"{self.modules.get(owner)}_{node.attr}" in MEMBERS:
                return ast.Name(f"_{self.modules[owner]}_{node.attr}")
            case _ if node.attr in ("sub", "subn"):
                return _call("_substitution", node.value, name)
            case _ if node.attr in self.properties:
                return _call("_property", node.value, name)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        match node:
            case ast.Call(ast.Name("callable") as name):
                name.id = "_callable"
            case ast.Call(ast.Name("next"), [ast.Call(ast.Name(inner)), *_]) if inner in ITERATORS:
                node.args[0] = _call("iter", node.args[0])
        if getattr(node.func, "id", "") not in STOP_EARLY:  # it reads all, and a list is faster
            self.eager += [a for a in node.args if isinstance(a, ast.GeneratorExp)]
        return self.generic_visit(node)

    def visit_GeneratorExp(self, node: ast.GeneratorExp) -> ast.AST:
        """The sandbox makes a list of it, which `next` refuses and `any` cannot leave early."""
        self.generic_visit(node)
        if node in self.eager:
            return node
        listed = ast.ListComp(node.elt, node.generators)
        first = node.generators[0]
        if any(isinstance(inner, ast.NamedExpr) for inner in ast.walk(node)):
            return _call("iter", listed)  # in a lambda, it would bind another name
        source = first.iter
        first.iter = ast.List([ast.Name("_item")])
        arguments = ast.arguments([], [ast.arg("_item")], None, [], [], None, [])
        return _call("_Generator", source, ast.Lambda(arguments, listed))


def _decorator(method: ast.FunctionDef) -> str:
    return ", ".join(map(ast.unparse, method.decorator_list))


def _undecorate(method: ast.FunctionDef) -> None:
    """Turn a property, a static method or a class method into a plain one."""
    match _decorator(method), method.args.args:
        case "property", _:
            method.name = f"_property_{method.name}"
        case "staticmethod", arguments:
            arguments.insert(0, ast.arg("_"))
        case "classmethod", [ast.arg(name), *_]:
            method.body.insert(0, _statement(f"{name} = _class_of({name})", method))
        case _:
            return
    method.decorator_list = []


def _call(name: str, *arguments: ast.expr) -> ast.expr:
    return ast.Call(ast.Name(name), list(arguments), [])


def _statement(code: str, like: ast.AST) -> ast.stmt:
    return ast.copy_location(ast.parse(code).body[0], like)


def _statements(tree: ast.AST) -> list[ast.stmt]:
    return [node for node in ast.walk(tree) if isinstance(node, ast.stmt)]
