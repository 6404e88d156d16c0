"""The manual agrees with the extension."""

import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
# A block of SQL, and the block of text that follows it directly, if any. A block that needs
# files or other programs comes after a comment, and has its test elsewhere.
EXAMPLE = re.compile(r"(?<!<!-- not run -->\n)^```sql\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?",
                     re.M | re.S)
GUIDES = ["README.md", *(f"docs/{name}.md" for name in """
    tutorial dimensions loading values sources streams periods reading tracking triggers audit
    corrections facts flows migrating erasure""".split())]
VOID_RESULT = re.compile(r"^ scd_\w+\n-+\n\n\(1 row\)\n\n", re.M)
SEPARATOR = "-- end of example"
MEMBERS = """SELECT objid FROM pg_depend JOIN pg_extension ON pg_extension.oid = refobjid
             WHERE extname = 'scd' AND deptype = 'e'"""


def run_in_one_session(blocks, database):
    """What psql prints for each block, without trailing blanks and results of type void."""
    output = subprocess.run(
        ["psql", "-X", "-q", database], input="".join(f"{b}\\echo {SEPARATOR}\n" for b in blocks),
        stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=True).stdout
    output = VOID_RESULT.sub("", re.sub(r" +$", "", output, flags=re.M))
    return [part.strip("\n") for part in output.split(SEPARATOR)[:-1]]


@pytest.mark.parametrize("page", GUIDES)
def test_examples_print_what_the_page_shows(new_db, page):
    examples = EXAMPLE.findall((ROOT / page).read_text())
    assert any(shown for _, shown in examples)
    db = new_db(extension=False)

    printed = run_in_one_session([sql for sql, _ in examples], db.name)

    assert printed == [shown.strip("\n") for _, shown in examples]
    assert db.rows("SELECT problem FROM scd_dimensions, scd_check(dimension) "
                   "WHERE severity <> 'info'") == []


def test_reference_has_every_signature(db):
    page = " ".join((ROOT / "docs/reference.md").read_text().split())
    db.run("SET timezone = 'UTC'")
    routines = db.rows(f"""
        SELECT proname, pg_get_function_arguments(oid), pg_get_function_result(oid) FROM pg_proc
        WHERE oid IN ({MEMBERS}) AND pronamespace = 'public'::regnamespace""")
    assert routines
    for name, arguments, result in routines:
        if name == "scd_apply":
            assert ("scd_merge", arguments) in [(n, a.replace("IN ", "")) for n, a, _ in routines]
            arguments = "the same arguments"
        signature = (f"{name}({arguments}) → {result}" if result
                     else f"PROCEDURE {name}({arguments})")
        for printed, written in [("timestamp with time zone", "timestamptz"), ("DEFAULT", "="),
                                 (" without time zone", ""),
                                 (r"::\w+( precision|\[\])?|IN ", ""),
                                 (r"1970-01-01T[0:+]+", "epoch")]:
            signature = re.sub(printed, written, signature)
        assert signature in page


def test_reference_has_every_catalog_column(db):
    page = (ROOT / "docs/reference.md").read_text()
    catalogs = db.rows(f"""
        SELECT relname, array_agg(attname::text) FROM pg_class JOIN pg_attribute ON attrelid = oid
        WHERE oid IN ({MEMBERS}) AND relnamespace = 'public'::regnamespace AND attnum > 0
        GROUP BY relname""")
    assert catalogs
    for name, columns in catalogs:
        table = page.split(f"`{name}` has a row")[1].split("\n\n")[1]
        first_cells = " ".join(row.split("|")[1] for row in table.splitlines())
        assert sorted(re.findall(r"`(\w+)`", first_cells)) == sorted(columns)


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def anchors(page):
    """As GitHub derives them from headings."""
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")
            for heading in re.findall(r"^#+ (.*)", prose(page), re.M)]


def test_links_resolve():
    links = [(page, link) for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
             for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page))]
    broken = []
    for page, link in links:
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or anchor and anchor not in anchors(target):
            broken.append(f"{page.name}: {link}")
    assert broken == []
    in_readme = {ROOT / link for page, link in links if page.name == "README.md"}
    assert set(ROOT.glob("docs/*.md")) <= in_readme
