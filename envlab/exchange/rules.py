"""A Contract as the `_Rules` class that upstream loads."""

import ast

from envlab.core.errors import InputError
from envlab.harness.outline import ADMISSIBLE, EXTRAS, HOOKS, Outline, outline, parse, rules_class
from envlab.harness.sandbox import PRELUDE
from envlab.harness.stack import Contract

# Upstream's records take keywords only, and its EnvResponse has no defaults.
FIELDS = {
    "Action": ("name", "kwargs"),
    "Blocked": ("reason",),
    "Observation": ("text", "data"),
    "EnvResponse": ("observation", "reward", "terminated", "truncated", "info"),
}
DEFAULTS = {"reward": 0.0, "terminated": False, "truncated": False}
OURS = {"params", "command", EXTRAS}  # names that upstream does not bind
# Upstream has no `refused`, and each of its benchmarks says so in another way.
REFUSED = """\
        info = response.info
        failed = "error" in info or "error" in (info.get("result") or {})
        info.setdefault("refused", failed or info.get("effective") is False)
"""
# Upstream runs the code once for all episodes, but gives each of them new `extras`.
WRAPPER = """
class _Rules(Rules):
    def _run(self, hook, env_state, *args):
        shared, begun = env_state.extras, f"_begun {id(self)}"
        if begun not in shared or not hasattr(self, "_hooks"):
            self._hooks, self._extras = _begin_episode(shared)
            shared[begun] = True
        env_state.extras = self._extras
        try:
            return self._hooks[hook](*args, env_state)
        finally:
            self._extras, env_state.extras = env_state.extras, shared
"""


def rules_code(contract: Contract) -> str:
    """Return a Contract's source as a `_Rules` class whose memory lasts one episode."""
    tree = parse(contract.source, contract.name)
    written = ast.dump(tree)
    docstring = ast.get_docstring(tree)
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
            _name_arguments(node, node.func.id)
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    if ADMISSIBLE in {n.name for n in tree.body if isinstance(n, ast.FunctionDef)} - used:
        raise InputError(f"upstream has no {ADMISSIBLE}.")
    loads_as_it_is = rules_class(tree) and ast.dump(tree) == written and not used & OURS
    if loads_as_it_is and (contract.from_upstream or not _has_memory(tree)):
        return contract.source
    declared = outline(contract, contract.name)
    hooks = [hook for hook in HOOKS if hook in declared.hooks]
    methods = [
        f"\n    def {hook}(self, {', '.join(HOOKS[hook])}):\n"
        + (REFUSED if hook == "modify_transition" and "refused" in contract.source else "")
        + f"        return self._run({hook!r}, env_state, {', '.join(HOOKS[hook][:-1])})\n"
        for hook in hooks
    ]
    bound = ast.parse(f"params = {declared.bind(contract.params, contract.name)!r}").body
    header = (bound if "params" in used else []) + (_command() if "command" in used else [])
    body = [*ast.parse(f"{EXTRAS} = {{}}").body, *header]
    body += [*tree.body[1 if docstring else 0 :], *_ending(declared, hooks)]
    return f"{_as_function(body, docstring)}\n\n{WRAPPER}{''.join(methods)}"


def _has_memory(tree: ast.Module) -> bool:
    """Return whether a class's source could keep something from one call to the next."""
    bodies = [tree.body, *(node.body for node in tree.body if isinstance(node, ast.ClassDef))]
    plain = ast.Import | ast.ImportFrom | ast.ClassDef | ast.FunctionDef | ast.Expr | ast.Pass
    if not all(isinstance(node, plain) for body in bodies for node in body):
        return True
    return any(
        isinstance(node, ast.Global)
        or (isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store))
        or (isinstance(node, ast.arguments) and _has_mutable_default(node))
        or getattr(node, "id", "") == "setattr"
        for node in ast.walk(tree)
    )


def _has_mutable_default(arguments: ast.arguments) -> bool:
    return not all(isinstance(default, ast.Constant) for default in arguments.defaults)


def _ending(declared: Outline, hooks: list[str]) -> list[ast.stmt]:
    """Return the statements that give the hooks and their extras, which only classes share."""
    owner = "_rules." if declared.is_class else ""
    named = "{" + ", ".join(f"{hook!r}: {owner}{hook}" for hook in hooks) + "}"
    if not declared.is_class:
        return ast.parse(f"return {named}, {EXTRAS}").body
    begin = f"_shared.update({{**{EXTRAS}, **_shared}})\n_rules = _Rules(inner=None)"
    return ast.parse(f"{begin}\nreturn {named}, _shared").body


def _as_function(body: list[ast.stmt], docstring: str | None) -> str:
    """Return a module's code as the function `_begin_episode`, whose locals are its globals."""
    imports = [node for node in body if isinstance(node, ast.Import | ast.ImportFrom)]
    rest = [node for node in body if node not in imports and not isinstance(node, ast.Global)]
    inner = ast.Module(rest, [])
    names = set()

    class Enclose(ast.NodeTransformer):
        def visit_Global(self, node: ast.Global) -> ast.AST:
            names.update(node.names)
            return ast.Nonlocal(node.names)

    Enclose().visit(inner)
    [function] = ast.parse("def _begin_episode(_shared): pass").body
    assert isinstance(function, ast.FunctionDef)
    function.body = [
        *ast.parse("\n".join(f"{name} = None" for name in sorted(names))).body,
        *inner.body,
    ]
    imports.sort(key=lambda node: getattr(node, "module", "") != "__future__")
    opening: list[ast.stmt] = [ast.Expr(ast.Constant(docstring))] if docstring else []
    return ast.unparse(ast.Module([*opening, *imports, function], []))


def _name_arguments(call: ast.Call, name: str) -> None:
    if name not in FIELDS:
        return
    if any(isinstance(argument, ast.Starred) for argument in call.args):
        raise InputError(f"upstream's {name} takes no `*` arguments.")
    if name == "Blocked" and (call.args[1:] or "as_refusal" in {k.arg for k in call.keywords}):
        raise InputError("upstream's Blocked has no as_refusal.")
    call.keywords[:0] = map(ast.keyword, FIELDS[name], call.args)
    call.args = []
    given = {keyword.arg for keyword in call.keywords}
    if name == "EnvResponse" and None not in given:
        missing = [key for key in DEFAULTS if key not in given]
        call.keywords += [ast.keyword(key, ast.Constant(DEFAULTS[key])) for key in missing]


def _command() -> list[ast.stmt]:
    """Return the prelude's `command`, with the import that it needs."""
    return [
        node
        for node in ast.parse(PRELUDE).body
        if isinstance(node, ast.Import) or getattr(node, "name", "") == "command"
    ]
