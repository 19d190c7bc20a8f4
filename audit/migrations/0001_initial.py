from pathlib import Path

from django.db import migrations, models

SQL = Path(__file__).parent.parent / "sql"


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Event",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "chain", "number", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("chain", models.UUIDField(help_text="A session's id, or the installation's chain.")),
                ("number", models.IntegerField()),
                ("at", models.DateTimeField()),
                ("actor", models.TextField()),
                ("action", models.TextField()),
                ("details", models.TextField(help_text="JSON, kept as the very text that was hashed.")),
                ("hash", models.BinaryField()),
            ],
        ),
        migrations.RunSQL([(SQL / "chain.sql").read_text()], migrations.RunSQL.noop),
    ]
