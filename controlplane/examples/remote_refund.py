"""The refund workflow, run away from the database with only CONTROLPLANE_URL and CONTROLPLANE_TOKEN.

On Lambda, name `controlplane.examples.remote_refund.handler`. Anywhere else, this runs one ticket as far
as it goes, and running it again goes on from there:

    python -m controlplane.examples.remote_refund TICKET
"""

import sys

from controlplane.examples.refund import refund_ticket
from controlplane.remote import Remote, lambda_handler

handler = lambda_handler(refund_ticket)

if __name__ == "__main__":
    (ticket,) = sys.argv[1:] or sys.exit(__doc__)
    remote = Remote(refund_ticket)
    session = remote.run(remote.start(refund_ticket, {"ticket_id": ticket}, key=ticket))
    print(f"Session {session['id']} is {session['state']}.")
