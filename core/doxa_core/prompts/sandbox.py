"""Render untrusted Jinja templates with limits on their step count and output size."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sized
from functools import lru_cache
from itertools import count
from typing import Any, override

from jinja2 import StrictUndefined, Template, TemplateError, nodes, pass_context
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.visitor import NodeTransformer

MAX_STEP_COUNT = 50_000
"""Loop iterations and calls per rendering. Two nested loops over 200 options take 40,200."""
MAX_LENGTH = 2_000_000
"""The maximum characters in a prompt or in any intermediate value."""

_STEP_COUNTER = "step counter"
"""A context key that is not a valid identifier, so no template can access it."""
_HUGE_FORMAT_WIDTH = re.compile(r"(?:%|\{\w*:)[-+ #0<>^.]{0,3}\d{7}")


def render_template(source: str, values: Mapping[str, object]) -> str:
    """Render `source`, or raise `TemplateError` if it is invalid or exceeds a limit."""
    parts, length = [], 0
    try:
        for part in _compile_template(source).generate({**values, _STEP_COUNTER: count(1)}):
            parts.append(part)
            _check_length(length := length + len(part))
    except RecursionError:
        raise TemplateError("it calls or nests itself too deeply") from None
    return "".join(parts)


class _LimitedSandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset({"*", "**", "+"})

    @override
    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if operator == "*":
            _check_length(_get_magnitude(left) * _get_magnitude(right))
        elif operator == "**":
            _check_length(_get_magnitude(left) ** min(_get_magnitude(right), 32))
        return _check_value(super().call_binop(context, operator, left, right))

    @override
    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        _count_step(context)
        return _check_value(super().call(context, function, *args, **kwargs))


class _LimitInserter(NodeTransformer):
    """Adds limit checks to the syntax nodes that the sandbox does not intercept."""

    @override
    def generic_visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> nodes.Node:
        node = super().generic_visit(node)
        match node:
            case nodes.Const(value=int() as number):
                _check_length(abs(number))
            case nodes.Const(value=str() as text) if _HUGE_FORMAT_WIDTH.search(text):
                _check_length(MAX_LENGTH + 1)
            case nodes.For():
                node.iter = nodes.Filter(node.iter, "count_steps", [], [], None, None)
            case nodes.Concat() | nodes.Filter(node=nodes.Expr()):
                return nodes.Filter(node, "check_value", [], [], None, None)
        return node


@pass_context
def _count_steps(context: Context, items: Iterable[object]) -> Iterator[object]:
    for item in items:
        _count_step(context)
        yield item


def _count_step(context: Context) -> None:
    if next(context[_STEP_COUNTER]) > MAX_STEP_COUNT:
        raise TemplateError(f"it takes over {MAX_STEP_COUNT:,} loop iterations and calls")


def _get_magnitude(value: object) -> float:
    if isinstance(value, int | float):
        return abs(value)
    return len(value) if isinstance(value, Sized) else 1


def _check_value[Value](value: Value) -> Value:
    _check_length(_get_magnitude(value))
    return value


def _check_length(length: float) -> None:
    if length > MAX_LENGTH:
        raise TemplateError(f"it makes a text or a number over the limit of {MAX_LENGTH:,}")


_SANDBOX = _LimitedSandbox(trim_blocks=True, undefined=StrictUndefined)
_SANDBOX.filters |= {"count_steps": _count_steps, "check_value": _check_value}


@lru_cache(64)
def _compile_template(source: str) -> Template:
    tree = _LimitInserter().visit(_SANDBOX.parse(source))
    tree.set_environment(_SANDBOX)
    return _SANDBOX.from_string(tree.set_lineno(1))
