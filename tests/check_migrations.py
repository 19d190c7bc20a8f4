"""Fails if a model has changed without a migration. Needs no database, unlike `makemigrations --check`."""

import os
import sys

import django
from django.apps import apps
from django.db.migrations.autodetector import MigrationAutodetector
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.state import ProjectState

os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
django.setup()
loader = MigrationLoader(None)
if conflicts := loader.detect_conflicts():
    sys.exit(f"Conflicting migrations: {conflicts}")
changes = MigrationAutodetector(loader.project_state(), ProjectState.from_apps(apps)).changes(loader.graph)
missing = [step.describe() for drafts in changes.values() for draft in drafts for step in draft.operations]
if missing:
    sys.exit("Run `manage.py makemigrations` for:\n  " + "\n  ".join(missing))
