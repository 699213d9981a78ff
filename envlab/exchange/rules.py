"""A Contract as the `_Rules` class that upstream loads."""

import ast

from envlab.core.errors import InputError
from envlab.harness.outline import HOOKS, outline, parse, rules_class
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
# Upstream has no `refused`, and each of its benchmarks says so in another way.
REFUSED = """\
        info = response.info
        failed = "error" in info or "error" in (info.get("result") or {})
        info.setdefault("refused", failed or info.get("effective") is False)
"""


def rules_code(contract: Contract) -> str:
    """Return a Contract's source as a `_Rules` class."""
    tree = parse(contract.source, contract.name)
    if rules_class(tree):
        return contract.source
    declared = outline(contract.source, contract.name)
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
            _name_arguments(node, node.func.id)
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    bound = ast.parse(f"params = {declared.bind(contract.params, contract.name)!r}").body
    header = (bound if "params" in used else []) + (_command() if "command" in used else [])
    at = 1 if ast.get_docstring(tree) else 0
    tree.body[at:at] = header
    methods = [
        f"    def {hook}(self, {', '.join(arguments)}):\n"
        + (REFUSED if hook == "modify_transition" and "refused" in contract.source else "")
        + f"        return {hook}({', '.join(arguments)})\n"
        for hook, arguments in HOOKS.items()
        if hook in declared.hooks
    ]
    return f"{ast.unparse(tree)}\n\nclass _Rules(Rules):\n" + "\n".join(methods)


def _name_arguments(call: ast.Call, name: str) -> None:
    if name not in FIELDS:
        return
    if any(isinstance(argument, ast.Starred) for argument in call.args):
        raise InputError(f"upstream's {name} takes no `*` arguments.")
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
