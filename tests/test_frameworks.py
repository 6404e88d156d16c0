"""The shop example, and the manual's recipe for Django."""

import re
import subprocess
import sys
from pathlib import Path

from test_demo import printed_tables

ROOT = Path(__file__).resolve().parent.parent
PROJECT = {
    "settings.py": """
SECRET_KEY = "test"
INSTALLED_APPS = ["django.contrib.contenttypes", "django.contrib.auth", "shop"]
DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
DATABASES = {{"default": {{"ENGINE": "django.db.backends.postgresql", "NAME": "{name}"}}}}
""",
    "shop/__init__.py": "",
    "shop/migrations/__init__.py": "",
    "shop/migrations/0001_track.py": """
from django.db import migrations
class Migration(migrations.Migration):
    run_before = [("auth", "0001_initial")]
    operations = [{migration}]
""",
    "shop/models.py": "",
    "shop/tests.py": """
from django.contrib.auth.models import User
from django.db import connection
from django.test import TestCase, TransactionTestCase

def activity():
    cursor = connection.cursor()
    cursor.execute("SELECT actor, change, changes::text ~ 'secret' "
                   "FROM scd_activity(live => 'auth_user')")
    return cursor.fetchall()

class RolledBack(TestCase):
    def test(self):
        username = "admin"
        {name_actor}
        User.objects.create(username="a", password="secret")
        {record}
        self.assertEqual(activity(), [("admin", "added", False)])

class Committed(TransactionTestCase):
    def test(self):
        User.objects.create(username="b").delete()
        self.assertEqual([change for _, change, _ in activity()], ["added", "removed"])
"""}


def test_shop(new_db):
    db = new_db(extension=False)
    output = subprocess.check_output(
        ["psql", "-X", "-q", "-f", ROOT / "examples" / "shop.sql", db.name], text=True)
    deleted, lines, undone = printed_tables(output)
    assert deleted == [[f"shop.{table}", f'{{"id": {key}}}', "removed", "duplicate order"]
                       for table, key in [("orders", 10), ("order_line", 1), ("order_line", 2)]]
    assert lines == [["tea", "2"], ["cups", "6"]]
    assert undone == [["open", *line] for line in lines]


def test_django(new_db, tmp_path):
    page = (ROOT / "docs" / "tracking.md").read_text()
    migration, name_actor, record = re.findall(r"```python\n(.*?)\n```", page, re.S)
    name = new_db(extension=False).name
    for path, text in PROJECT.items():
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).write_text(
            text.format(name=name, migration=migration, name_actor=name_actor, record=record))
    run = subprocess.run([sys.executable, "-m", "django", "test", "--settings=settings"],
                         cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0 and "Ran 2 tests" in run.stderr, run.stderr
