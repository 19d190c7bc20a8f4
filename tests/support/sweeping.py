from django.db import connection

from sessions.sweeper.watch import Watch


def sweep(duty):
    """Run a duty as the sweeper would: only if its own `WHEN` finds work."""
    connection.ensure_connection()
    if Watch(connection.connection).with_work([duty]):
        duty.run()
