import socket

from controlplane.embedded import ports

HOST = "127.0.0.1"


def test_a_free_port_is_offered_once_and_to_nobody_else():
    offered = [ports.free(HOST) for _ in range(500)]
    assert len(set(offered)) == 500
    for _ in range(500):
        with socket.create_server((HOST, 0)) as other:
            assert other.getsockname()[1] not in offered


def test_a_free_port_refuses_clients_until_its_server_listens():
    port = ports.free(HOST)
    with socket.socket() as early:
        assert early.connect_ex((HOST, port)) != 0
    with ports.listen(HOST, port), socket.socket() as client:
        assert client.connect_ex((HOST, port)) == 0


def test_the_preferred_port_is_kept_unless_it_is_taken_or_impossible():
    port = ports.free(HOST)
    assert ports.free(HOST, port) == port
    with ports.listen(HOST, port):
        assert ports.free(HOST, port) != port
    assert 0 < ports.free(HOST, 65_600) < 65_536
