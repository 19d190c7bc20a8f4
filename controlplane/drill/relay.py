"""Stands between the workers and PostgreSQL, to drop their connections and lose the answers to commits."""

import socket
import threading
from contextlib import suppress
from pathlib import Path

# A transaction's end, and the statement that writes a checkpoint in a transaction of its own.
COMMITS = (b"COMMIT\0", b"write_checkpoint\0", b"write_checkpoints\0")


class Link:
    def __init__(self, client: socket.socket, server: socket.socket) -> None:
        self.client, self.server = client, server
        self.doomed = False

    def cut(self) -> None:
        for end in (self.client, self.server):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


class Relay:
    def __init__(self, listener: socket.socket, server: Path) -> None:
        self.answers_to_lose = 0
        self.answers_lost = 0
        self._listener, self._server = listener, server
        self._links: set[Link] = set()
        self._lock = threading.Lock()
        threading.Thread(target=self._accept, daemon=True).start()

    def drop_connections(self) -> None:
        for link in list(self._links):
            link.cut()

    def close(self) -> None:
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.drop_connections()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=[self._listener.accept()[0]], daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        with client, socket.socket(socket.AF_UNIX) as server, suppress(OSError):
            server.connect(str(self._server))
            self._links.add(link := Link(client, server))
            answers = threading.Thread(target=self._pass_answers, args=[link], daemon=True)
            answers.start()
            self._pass_requests(link)
            answers.join()
            self._links.discard(link)

    def _pass_requests(self, link: Link) -> None:
        with suppress(OSError):
            while data := link.client.recv(65536):
                if self.answers_to_lose and data[:1] != b"P" and any(word in data for word in COMMITS):
                    with self._lock:
                        link.doomed = self.answers_to_lose > 0
                        self.answers_to_lose -= link.doomed
                link.server.sendall(data)
        link.cut()

    def _pass_answers(self, link: Link) -> None:
        with suppress(OSError):
            while data := link.server.recv(65536):
                if link.doomed:  # PostgreSQL answers only once it has committed
                    self.answers_lost += 1
                    break
                link.client.sendall(data)
        link.cut()
