"""The one list of tables, figures and audits. The Snakefile imports this, so it stays light.

A table's module imports pandas and often torch, which would delay every start of the workflow by
seconds. So its declarations are read here without importing the rest of it.
"""

import ast
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from qpwm.study.reports.declarations import Audit, Report

# The report's sections, and the modules of tables/ that each one shows, in order.
SECTIONS = {
    "Claims": ["claims"],
    "Planning": [
        "contrasts",
        "main",
        "leads",
        "curves",
        "severity",
        "selection",
        "sensitivity",
        "coverage",
    ],
    "Geometry": ["geometry", "dose_response", "target_fit", "association", "probe"],
    "Memory": ["memory", "memory_sensitivity", "memory_suite"],
    "Controls": [
        "controls",
        "aligned_controls",
        "encoders",
        "architecture",
        "alternatives",
        "spurious",
    ],
    "The tests": [
        "calibration",
        "visited_calibration",
        "control_tests",
        "better_tests",
        "reliability",
        "test_selection",
        "histories",
        "isolation",
    ],
    "Model-free agents": ["agents"],
    "Explanations": ["xq"],
    "Checks": ["losses", "published", "compute"],
}
TABLES = Path(__file__).parent / "tables"


def function_of(module: str, name: str) -> Callable[..., Any]:
    """Import a module of tables/ in full, and return its `table`, `figure` or `measure`."""
    return getattr(import_module(f"qpwm.study.reports.tables.{module}"), name)


def read_declarations(path: Path) -> dict[str, Any]:
    """Evaluate a module's `TABLE`, `FIGURE` and `AUDIT`, and return those that it has.

    Of its other statements, only the imports, constants and functions that they use are run.
    """
    declarations = ["TABLE", "FIGURE", "AUDIT"]
    statements = ast.parse(path.read_text(encoding="utf-8")).body
    definitions = {name: statement for statement in statements for name in _defined_by(statement)}
    needed, names = set(), list(declarations)
    while names:
        statement = definitions.get(names.pop())
        if statement and statement not in needed:
            needed.add(statement)
            names += [node.id for node in ast.walk(statement) if isinstance(node, ast.Name)]
    excerpt = ast.Module([statement for statement in statements if statement in needed], [])
    namespace: dict[str, Any] = {}
    exec(compile(excerpt, path, "exec"), namespace)
    return {name: namespace[name] for name in declarations if name in namespace}


def _defined_by(statement: ast.stmt) -> list[str]:
    """List the names that a statement at the top level of a module defines."""
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return [alias.asname or alias.name.partition(".")[0] for alias in statement.names]
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return [statement.name]
    names = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
    return [name.id for name in names if isinstance(name.ctx, ast.Store)]


def _read_registry() -> tuple[dict[str, Report], dict[str, Audit]]:
    """Gather the listed modules' reports, by target, and their audits, by module."""
    reports, audits = {}, {}
    for section, modules in SECTIONS.items():
        for module in modules:
            declared = read_declarations(TABLES / f"{module}.py")
            for kind in ("figure", "table"):
                if report := declared.get(kind.upper()):
                    placed = report._replace(kind=kind, module=module, section=section)
                    reports[f"{kind}_{module}"] = placed
            if "AUDIT" in declared:
                audits[module] = declared["AUDIT"]
    return reports, audits


REPORTS, AUDITS = _read_registry()
