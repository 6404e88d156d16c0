"""The types that a column can have, and how each spells the model's values."""

from typing import Callable, NamedTuple


class Spelling(NamedTuple):
    type: str
    write: Callable = lambda value: value
    write_sql: str = "{}"
    read_sql: str = "{}"  # gives a wrong value or an error for another spelling


OF_KEYS = [Spelling("int"), Spelling("numeric", read_sql="{}::int"),
           Spelling("bigint", lambda n: n + 100, "{} + 100", "({} - 100)"),
           Spelling("text", lambda n: f"k{n}", "'k' || {}", "substr({}, 2)::int")]
OF_TEXTS = [Spelling("text"), Spelling("varchar(40)"),
            Spelling("text", lambda text: f"_{text}", "'_' || {}", "substr({}, 2)")]
OF_NUMBERS = [Spelling("int"), Spelling("bigint")]

SPELLINGS = {"k": OF_KEYS, "r": OF_KEYS, "v": OF_TEXTS, "u": OF_TEXTS,
             "w": OF_NUMBERS, "a": OF_NUMBERS, "z": OF_NUMBERS}
