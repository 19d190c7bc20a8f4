"""Scratch Redis and RabbitMQ servers on loopback, from the programs that the machine has."""

import os
import secrets
import shutil
import signal
import socket
import time
from pathlib import Path

from controlplane.config import InstallationError
from controlplane.embedded import ports
from controlplane.embedded.child import Child

HOST = "127.0.0.1"
STARTS_WITHIN = 300


class Server:
    name: str
    url: str

    def __init__(self, folder: Path) -> None:
        # Debian's wrapper for RabbitMQ on the PATH would switch to the system's own account and data.
        program = shutil.which(f"{self.name}-server", path=f"/usr/lib/rabbitmq/bin:{os.environ['PATH']}")
        if program is None:
            raise InstallationError(
                f"{self.name}-server is not installed. Try: apt-get install {self.name}-server"
            )
        self.program, self.folder = program, folder / self.name
        self.folder.mkdir(mode=0o700)
        self.port, self.password = ports.free(HOST), secrets.token_hex(16)
        self.child: Child | None = None

    def start(self) -> None:
        raise NotImplementedError

    def wipe(self) -> None:
        raise NotImplementedError

    def kill(self) -> None:
        if self.child:
            self.child.kill()

    def close(self) -> None:
        self.kill()

    def _launch(self, command: list[str], port: int, **variables: object) -> Child:
        log = self.folder / "output.log"
        environment = {"PATH": os.environ["PATH"], "LANG": "C.UTF-8", "HOME": self.folder, **variables}
        with log.open("ab") as output:
            env = {name: str(value) for name, value in environment.items()}
            child = Child(
                command, stop_with=signal.SIGKILL, cwd=self.folder, env=env, stdout=output, stderr=output
            )
        deadline = time.monotonic() + STARTS_WITHIN
        while child.is_alive() and time.monotonic() < deadline:
            with socket.socket() as probe:
                if probe.connect_ex((HOST, port)) == 0:
                    return child
            time.sleep(0.05)
        child.kill()
        raise InstallationError(
            f"{self.name} did not start: {log.read_text(errors='replace')[-500:].strip()}"
        )


class Redis(Server):
    name = "redis"

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.url = f"redis://:{self.password}@{HOST}:{self.port}/0"
        settings = f'bind {HOST}\nport {self.port}\nrequirepass {self.password}\nsave ""\n'
        (self.folder / "redis.conf").write_text(settings)

    def start(self) -> None:
        self.child = self._launch([self.program, str(self.folder / "redis.conf")], self.port)

    def wipe(self) -> None:
        with socket.create_connection((HOST, self.port)) as line, line.makefile("rb") as answers:
            line.sendall(f"AUTH {self.password}\r\nFLUSHALL\r\n".encode())
            if [answers.readline(), answers.readline()] != [b"+OK\r\n"] * 2:
                raise InstallationError("The drill's Redis refused to be wiped.")


class RabbitMQ(Server):
    name = "rabbitmq"

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.url = f"amqp://drill:{self.password}@{HOST}:{self.port}//"
        (self.folder / "rabbitmq.conf").write_text(f"default_user = drill\ndefault_pass = {self.password}\n")
        self._names_port = ports.free(HOST)
        self._names: Child | None = None

    def start(self) -> None:
        # Left to itself, Erlang would start its name server as a daemon that nobody ends.
        self._names = self._names or self._launch(
            ["epmd", "-address", HOST, "-port", str(self._names_port)], self._names_port
        )
        self.child = self._launch(
            [self.program],
            self.port,
            ERL_EPMD_PORT=self._names_port,
            RABBITMQ_NODENAME="drill@localhost",
            RABBITMQ_NODE_IP_ADDRESS=HOST,
            RABBITMQ_NODE_PORT=self.port,
            RABBITMQ_DIST_PORT=ports.free(HOST),
            RABBITMQ_CONF_ENV_FILE=os.devnull,
            RABBITMQ_CONFIG_FILE=self.folder / "rabbitmq.conf",
            RABBITMQ_MNESIA_BASE=self.folder / "data",
            RABBITMQ_LOG_BASE=self.folder,
            RABBITMQ_ENABLED_PLUGINS_FILE=self.folder / "plugins",
            RABBITMQ_ALLOW_INPUT="true",  # The script then becomes the server, so one signal ends it.
            RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS=(
                "+sbwt none -noinput -start_epmd false -kernel inet_dist_use_interface {127,0,0,1}"
            ),
        )

    def wipe(self) -> None:
        self.kill()
        shutil.rmtree(self.folder / "data")
        self.start()

    def close(self) -> None:
        super().close()
        if self._names:
            self._names.kill()


SERVERS = {server.name: server for server in (Redis, RabbitMQ)}
