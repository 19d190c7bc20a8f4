from contextlib import contextmanager

from controlplane.examples.shop.client import ShopClient, command
from tests.support.installation import Process, free_port


@contextmanager
def open_shop(ledger=":memory:"):
    """The sandbox shop as a process of its own. Workers find it through SHOP_URL, set to `.url`."""
    port = free_port()
    process, shop = Process(command(port, ledger)), ShopClient(port)
    try:
        process.wait_until(shop.is_open, "the shop opened")
        yield shop
    finally:
        shop.http.close()
        process.close()
