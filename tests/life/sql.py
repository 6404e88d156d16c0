"""Statements as plain text, so that they can be repeated, and printed when a life fails."""

import json


def literal(value):
    if value is None:
        return "NULL"
    if isinstance(value, int):
        return str(value)
    if isinstance(value, list):
        value = "{" + ",".join(value) + "}"
    text = json.dumps(value) if isinstance(value, dict) else str(value)
    return "'" + text.replace("'", "''") + "'"


def listed(values):
    return ", ".join(map(literal, values))


def call(routine, *arguments, **named):
    return (f"{routine}({listed(arguments)}"
            + "".join(f", {name} => {literal(value)}" for name, value in named.items()) + ")")


def table(alias, types, rows):
    """A FROM item. Its first row gives the columns their types, and is passed over."""
    typed = ", ".join(f"NULL::{each}" for each in types.values())
    values = "".join(f",\n  ({listed(row)})" for row in rows)
    return f"(VALUES ({typed}){values} OFFSET 1) {alias}({', '.join(types)})"
