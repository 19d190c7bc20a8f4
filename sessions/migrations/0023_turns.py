from pathlib import Path

from django.db import migrations

SQL = Path(__file__).parent.parent / "sql" / "0023"


class Migration(migrations.Migration):
    dependencies = [
        ("agent_sessions", "0022_plans"),
    ]

    operations = [
        migrations.RunSQL([(SQL / "facts.sql").read_text()], migrations.RunSQL.noop),
        migrations.RunSQL(
            [(SQL / "turns.sql").read_text()], "DROP FUNCTION claim_sessions, complete_sessions"
        ),
    ]
