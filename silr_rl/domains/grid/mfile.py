"""The tables of a MATPOWER case file. The file is never run: only tables and arithmetic on them are understood."""

import ast
import operator
import re
from collections.abc import Iterator
from itertools import takewhile
from typing import Any

import numpy as np

from silr_rl.errors import InputError, brief, located

# The columns that each table must have.
_COLUMNS = {
    "bus": "BUS_I BUS_TYPE PD QD GS BS BUS_AREA VM VA BASE_KV ZONE VMAX VMIN",
    "gen": "GEN_BUS PG QG QMAX QMIN VG MBASE GEN_STATUS PMAX PMIN",
    "branch": "F_BUS T_BUS BR_R BR_X BR_B RATE_A RATE_B RATE_C TAP SHIFT BR_STATUS",
    "dcline": "F_BUS T_BUS BR_STATUS PF PT QF QT",
}
_NEEDED = ("bus", "gen", "branch")
_CONSTANTS = {name: n for table in _NEEDED for n, name in enumerate(_COLUMNS[table].split(), 1)} | {
    "pi": np.pi,
    "Inf": np.inf,
}
_FUNCTIONS = {"sqrt": np.sqrt, "sin": np.sin, "cos": np.cos, "tan": np.tan, "acos": np.arccos, "abs": np.abs}
_OPERATORS: dict[type, Any] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
}
_COMMENT = re.compile(r"(?ms)^[ \t]*%\{[ \t]*$.*?^[ \t]*%\}[ \t]*$|('[^'\n]*')|[%#][^\n]*|\.\.\.[^\n]*\n")
_STATEMENT = re.compile(r"(?:'[^'\n]*'|\[[^\]]*\]|\{[^}]*\}|[^;\n])+")
_FIELD = re.compile(r"\w+\.(\w+)(?:\.\w+)*\s*=\s*(.*)", re.DOTALL)
_IDLE = re.compile(r"function(\w+|\[\w+\])=\w+(\(\))?|\[[\w,]+\]=idx_\w+|define_constants|end(function|if)?")
# Names, costs, an optimiser's constraints and a solver's notes play no part in a power flow.
_UNREAD = re.compile(r"\w*(name|cost)|gen(type|fuel)|areas|reserves|softlims|if|[AluNH]|Cw|fparm|z[0lu]|f|et|success")


def read_tables(text: str) -> dict[str, Any]:
    """`baseMVA`, `bus`, `gen`, `branch`, and perhaps `dcline`."""
    case: dict[str, Any] = {}
    variables: dict[str, Any] = dict(_CONSTANTS)
    statements = takewhile("return".__ne__, map(str.strip, _STATEMENT.findall(_COMMENT.sub(r"\1 ", text))))
    for statement in filter(None, statements):
        try:
            with np.errstate(divide="raise", invalid="raise", over="raise"):
                _honour(statement, statements, case, variables)
        except InputError:
            raise
        except (ArithmeticError, LookupError, SyntaxError, TypeError, ValueError) as error:
            raise InputError(
                f"cannot honour the statement {brief(statement, 80)}; write the case anew with savecase"
            ) from error
    for name in (name for name in ("baseMVA", *_NEEDED) if name not in case):
        raise InputError(f"not a MATPOWER case, since it has no mpc.{name}")
    return case


def _honour(statement: str, following: Iterator[str], case: dict[str, Any], variables: dict[str, Any]) -> None:
    if field := _FIELD.fullmatch(statement):
        name, text = field.groups()
        with located(f"mpc.{name}"):
            if name == "baseMVA":
                case[name] = float(_value(_parse(text), case, variables))
            elif name in _COLUMNS:
                case[name] = _matrix(text, len(_COLUMNS[name].split()), case, variables)
            elif not (_UNREAD.fullmatch(name) or text.strip("[]'\" \n\t") == ("2" if name == "version" else "")):
                raise InputError("cannot be modelled; only version 2's bus, gen and branch tables are")
    elif condition := re.fullmatch(r"if\b(.*)", statement):
        if not _value(_parse(condition[1]), case, variables):
            for skipped in takewhile(lambda text: text not in ("end", "endif"), following):
                if re.match(r"(if|else|elseif|for|while|switch|try)\b", skipped):
                    raise ValueError("only a plain `if` is understood")
    elif not _IDLE.fullmatch("".join(statement.split())):
        target, value = map(_parse, statement.split("="))
        if isinstance(target, ast.Name):
            variables[target.id] = _value(value, case, variables)
        else:
            table, cells = _cells(target, case, variables)
            table[cells] = _value(value, case, variables)


def _matrix(text: str, least: int, case: dict[str, Any], variables: dict[str, Any]) -> Any:
    def number(cell: str) -> float:
        try:
            return float(cell)
        except ValueError:
            return float(_value(_parse(cell), case, variables))

    rows = [row for line in re.split(r"[;\n]", text.strip("[]")) if (row := line.replace(",", " ").split())]
    table = np.empty((len(rows), len(rows[0]) if rows else least))
    for n, row in enumerate(rows):
        if len(row) < least or len(row) != len(rows[0]):
            raise InputError(f"row {n + 1} has {len(row)} columns; rows must be alike, with at least {least}")
        try:
            table[n] = [*map(number, row)]
        except (ArithmeticError, LookupError, SyntaxError, ValueError) as error:
            raise InputError(f"row {n + 1}: expected numbers, found {brief(' '.join(row))}") from error
    return table


def _parse(text: str) -> ast.expr:
    """MATLAB's arithmetic, respelled so that Python's parser can make a tree of it."""
    text = re.sub(r"\[[^\]]*\]", lambda listed: re.sub(r"(?<=\w)\s+(?=\w)", ",", listed[0]), text.strip())
    return ast.parse(re.sub(r"\.([*/^])", r"\1", text).replace("^", "**").replace(":", "..."), mode="eval").body


def _value(node: ast.expr, case: dict[str, Any], variables: dict[str, Any]) -> Any:
    match node:
        case ast.Constant(int() | float() as number):
            return np.float64(number)
        case ast.Name(name):
            return variables[name]
        case ast.Attribute(ast.Name(), "baseMVA"):
            return case["baseMVA"]
        case ast.BinOp(_, ast.Pow(), ast.BinOp(_, ast.Pow())):
            raise ValueError("the two languages group a^b^c differently")
        case ast.BinOp(left, sign, right):
            return _OPERATORS[type(sign)](*(np.float64(_value(side, case, variables)) for side in (left, right)))
        case ast.UnaryOp(sign, operand):
            return _OPERATORS[type(sign)](_value(operand, case, variables))
        case ast.Call(ast.Name(name), [argument], []):
            return _FUNCTIONS[name](_value(argument, case, variables))
    table, cells = _cells(node, case, variables)
    return table[cells].item() if table[cells].size == 1 else table[cells]


def _cells(node: ast.expr, case: dict[str, Any], variables: dict[str, Any]) -> tuple[Any, Any]:
    """The table and the index that `mpc.bus(:, [PD QD])` stands for."""

    def places(index: ast.expr, size: int) -> list[int]:
        if isinstance(index, ast.Constant) and index.value is ...:
            return [*range(size)]
        numbers = [_value(part, case, variables) for part in (index.elts if isinstance(index, ast.List) else [index])]
        return [range(1, size + 1).index(number) for number in numbers]

    match node:
        case ast.Call(ast.Attribute(ast.Name(), name), [_, _] as indices, []) if name in _COLUMNS:
            return case[name], np.ix_(*map(places, indices, case[name].shape))
    raise ValueError("not arithmetic")
