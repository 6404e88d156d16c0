"""Observations as the call that loads them."""

from life.sql import call, table


def load(query, **arguments):
    return "CALL " + call("scd_merge", "d", query=query, corrections="apply",
                          max_delete_fraction=1, **arguments)


def load_of_rows(dimension, rows, **arguments):
    """Of (key, Observation). Rows that leave out different columns go as documents."""
    types = dimension.types()
    cells, shapes = [], set()
    for key, (time, rank, given, _) in rows:
        values = dimension.key(key) | dimension.spelled(given or {})
        lacks = [name for name in types if given is not None and name not in values]
        shapes |= set() if given is None else {tuple(lacks)}
        cells.append((dimension.time(time), rank, given is None, lacks, *map(values.get, types)))
    own = {"t": "timestamptz", "rank": "int", "gone": "bool", "lacks": "text[]"}
    if any(shapes):
        arguments["missing_columns"] = "keep"
    if len(shapes) > 1:
        outputs = [f"to_jsonb(source) - lacks - '{{{','.join(own)}}}'::text[] AS doc"]
        arguments["json_column"] = "doc"
    else:
        outputs = [name for name in types if name not in max(shapes, default=())]
    if arguments.keys() & {"effective", "as_of_column"}:
        outputs.append("t")
    if "tiebreak" in arguments:
        outputs.append(f"{dimension.tiebreak} AS rank")
    return load(f"SELECT gone, {', '.join(outputs)} FROM {table('source', own | types, cells)}",
                delete_when="gone", **arguments)
