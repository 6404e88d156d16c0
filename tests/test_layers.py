"""The linter notices each way in which a layer can use a higher one."""

import re
import subprocess
from pathlib import Path

import pytest

CHECK = Path(__file__).resolve().parent.parent / "scripts/lib/check-layers"


@pytest.mark.parametrize("file, text, finding", [
    ("low/a.c", '#include "high/b.h"', "high/b.h belongs to the higher layer high"),
    ("low/a.c", "x = scd_above(1);", "scd_above belongs to the higher layer high"),
    ("low/a.c", 'run("SELECT scd_internal.above()");', "scd_internal.above belongs to the higher"),
    ("low/a.sql", "SELECT scd_internal.above();", "scd_internal.above belongs to the higher"),
    ("low/a.sql", "SELECT scd_public();", "scd_public belongs to the higher layer high"),
    ("low/a.sql", "AS 'MODULE_PATHNAME', 'scd_above';", "scd_above belongs to the higher"),
    ("low/a.sql", "SELECT scd_internal.nowhere();", "scd_internal.nowhere is not defined"),
    ("high/a.c", "t = scd_table_open(dim, SCD_TABLE_MARKS, x);", "only the history layer reaches"),
    ("high/a.c", "t = table_open(dim->state_table, x);", "only the history layer reaches"),
    ("history/a.c", "t = scd_table_open(dim, SCD_TABLE_MARKS, x);", None),
    ("low/a.c", "index->ii_ExclusionOps = NULL;", "only the internals layer reaches"),
    ("high/a.c", "void\nscd_beside(void) { scd_above(1); }", "a circle"),
    ("other/a.c", "", "other is not among the LAYERS"),
    ("low/a.c", '/* scd_above() */ hint("Call scd_public().");', None),
    ("low/a.sql", "-- scd_internal.above\nHINT = 'Call scd_public.'", None),
    ("high/a.sql", "SELECT scd_internal.above(), scd_public();", None),
])
def test_finding(tmp_path, file, text, finding):
    (tmp_path / "Makefile").write_text("LAYERS = low history high\n")
    for name, content in {
            "high/b.h": "", file: text,
            "high/b.c": "void\nscd_above(int x) { scd_beside(); }\n",
            "high/b.sql": "CREATE FUNCTION scd_internal.above();\nCREATE FUNCTION scd_public();",
    }.items():
        path = tmp_path / "src" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)

    result = subprocess.run([CHECK, tmp_path], capture_output=True, text=True)

    assert result.returncode == (1 if finding else 0)
    assert finding in result.stdout if finding else result.stdout == ""


def test_no_string_depends_on_standard_conforming_strings():
    """A routine's body is read under the settings of the session that calls it."""
    strings = re.compile(r"--.*|E'(?:[^'\\]|\\.|''|'\s*\n\s*')*'|('(?:[^']|'')*')")
    assert [(file.name, string) for file in Path(__file__).parent.parent.glob("src/*/*.sql")
            for string in strings.findall(file.read_text()) if "\\" in string] == []
