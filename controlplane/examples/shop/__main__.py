import argparse
import contextlib
import sqlite3

from controlplane.examples.shop.books import Books
from controlplane.examples.shop.server import Shop

parser = argparse.ArgumentParser("python -m controlplane.examples.shop", description="Run the sandbox shop.")
parser.add_argument("--port", type=int, default=8100, help="on 127.0.0.1; 0 takes a free one (default: 8100)")
parser.add_argument("--ledger", default=":memory:", help="a SQLite file for its records (default: memory)")
parser.add_argument("--quiet", action="store_true", help="do not print its address")
options = parser.parse_args()

try:
    shop = Shop(options.port, Books(options.ledger))
except (OSError, OverflowError, sqlite3.Error) as error:
    parser.exit(1, f"The shop cannot open on port {options.port} with ledger {options.ledger}: {error}\n")
if not options.quiet:
    print(f"The shop is open at http://127.0.0.1:{shop.server_port}", flush=True)
with shop, contextlib.suppress(KeyboardInterrupt):
    shop.serve_forever()
