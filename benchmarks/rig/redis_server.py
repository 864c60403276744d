"""A real Redis on a loopback port that keeps nothing on disk, so every restart is empty."""

import shutil
import socket
import subprocess
import tempfile
import time


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class RedisServer:
    def __init__(self, *flags):
        self._flags = flags
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}"

    @staticmethod
    def installed():
        return shutil.which("redis-server") is not None

    def __enter__(self):
        self._folder = tempfile.TemporaryDirectory()
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        self._folder.cleanup()

    def start(self):
        self._process = subprocess.Popen(
            [
                "redis-server",
                "--bind",
                "127.0.0.1",
                "--port",
                str(self.port),
                "--save",
                "",
                *self._flags,
            ],
            cwd=self._folder.name,
            stdout=subprocess.DEVNULL,
        )
        while self._process.poll() is None:
            try:
                return socket.create_connection(("127.0.0.1", self.port)).close()
            except ConnectionRefusedError:
                time.sleep(0.02)
        raise RuntimeError("redis-server did not start")

    def send_signal(self, number):
        self._process.send_signal(number)

    def kill(self):
        self._process.kill()
        self._process.wait()
