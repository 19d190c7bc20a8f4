from django.db import migrations, models

# Built while older workers go on writing. Each statement may be repeated after an interruption.
FORWARD = (
    "DROP INDEX IF EXISTS checkpoint_keys",
    """CREATE UNIQUE INDEX CONCURRENTLY checkpoint_keys
       ON agent_sessions_checkpoint (session_id, key) WHERE key IS NOT NULL""",
    "ALTER TABLE agent_sessions_checkpoint DROP CONSTRAINT IF EXISTS checkpoint_identity",
)
BACK = (
    "ALTER TABLE agent_sessions_checkpoint ADD CONSTRAINT checkpoint_identity UNIQUE (session_id, key)",
    "DROP INDEX checkpoint_keys",
)


class Migration(migrations.Migration):
    atomic = False
    dependencies = [
        ("agent_sessions", "0023_turns"),
    ]
    operations = [
        migrations.RunSQL(
            FORWARD,
            BACK,
            state_operations=[
                migrations.RemoveConstraint("checkpoint", "checkpoint_identity"),
                migrations.AddConstraint(
                    "checkpoint",
                    models.UniqueConstraint(
                        fields=("session", "key"),
                        condition=models.Q(key__isnull=False),
                        name="checkpoint_keys",
                    ),
                ),
            ],
        ),
    ]
