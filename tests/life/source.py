"""Observations as the call that loads them."""

from life.sql import call, table


def load(**arguments):
    return "CALL " + call("scd_merge", "d", corrections="apply", max_delete_fraction=1, **arguments)


def load_of_file(arguments, db, rng):
    """The same load, from what its query gives."""
    arguments = dict(arguments)
    query, document = arguments.pop("query"), arguments.pop("json_column", None)
    if document or rng.random() < 0.5:
        fields = f"(to_jsonb(q) - '{document}') || {document}" if document else "to_jsonb(q)"
        lines = [line for line, in db.rows(f"SELECT ({fields})::text FROM ({query}) q")]
        content = rng.choice(["\n".join(lines), f"[{', '.join(lines)}]"]).encode()
        arguments["file_format"], gone = "json", "(doc ->> 'gone')::bool"
    else:
        with db.conn.cursor().copy(f"COPY ({query}) TO STDOUT (FORMAT csv, HEADER)") as copy:
            content, gone = b"".join(copy), "gone::bool"
    if "delete_when" in arguments:
        arguments["delete_when"] = gone
    return load(content=content.decode(), **arguments)


def of_rows(dimension, rows, ends=None, **arguments):
    """The arguments that load (key, Observation), with the ends of {(key, time): end} if any.

    Rows that leave out different columns go as documents.
    """
    types = dimension.types()
    cells, shapes = [], set()
    for key, (time, rank, given, _) in rows:
        values = dimension.key(key) | dimension.spelled(given or {})
        lacks = [name for name in types if given is not None and name not in values]
        shapes |= set() if given is None else {tuple(lacks)}
        cells.append((dimension.time(time), dimension.time(ends and ends[key, time]), rank,
                      given is None, lacks, *map(values.get, types)))
    own = {"t": "timestamptz", "t_end": "timestamptz",
           "rank": "int", "gone": "bool", "lacks": "text[]"}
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
    if ends:
        outputs.append("t_end")
        arguments |= {"effective_to": "t_end", "effective_to_inclusive": False}
    query = f"SELECT gone, {', '.join(outputs)} FROM {table('source', own | types, cells)}"
    return {"query": query, "delete_when": "gone", **arguments}


def load_of_rows(dimension, rows, **arguments):
    return load(**of_rows(dimension, rows, **arguments))
