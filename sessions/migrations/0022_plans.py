from django.db import migrations

# PostgreSQL would otherwise plan their statements anew for every session.
FUNCTIONS = ("give_team", "session_facts")


class Migration(migrations.Migration):
    dependencies = [
        ("agent_sessions", "0021_previews"),
    ]
    operations = [
        migrations.RunSQL(
            f"ALTER FUNCTION {name} SET plan_cache_mode = force_generic_plan SET enable_seqscan = off "
            "SET jit = off",
            f"ALTER FUNCTION {name} RESET ALL",
        )
        for name in FUNCTIONS
    ]
