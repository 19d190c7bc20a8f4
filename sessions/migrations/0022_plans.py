from django.db import migrations, models

# PostgreSQL would otherwise plan their statements anew for every session.
FUNCTIONS = ("give_team", "session_facts")
ONE_PLAN = "SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off"


class Migration(migrations.Migration):
    dependencies = [
        ("agent_sessions", "0021_previews"),
    ]
    operations = [
        migrations.AddIndex(
            model_name="effectcall",
            index=models.Index(
                fields=["session"], include=("name", "state", "currency", "amount"), name="call_totals"
            ),
        ),
        *(
            migrations.RunSQL(f"ALTER FUNCTION {name} {ONE_PLAN}", f"ALTER FUNCTION {name} RESET ALL")
            for name in FUNCTIONS
        ),
    ]
