"""A real S3 server, SeaweedFS, on loopback ports, and a relay to put in front of it."""

import http.client
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from benchmarks.rig.cluster import eventually

BUCKET = "breakdown"
_PORTS = [
    f"{part}.port{grpc}" for part in ("s3", "master", "volume", "filer") for grpc in ("", ".grpc")
]


def aws_variables(endpoint):
    """They leave boto3 nowhere else to look."""
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": "local",
        "AWS_SECRET_ACCESS_KEY": "local-secret",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "no_proxy": "127.0.0.1",
    }


def new_store_url():
    return f"s3://{BUCKET}/{uuid.uuid4().hex}"


def local_flags(folder, s3_port=None):
    """For `weed server`: everything that it listens on is on loopback or in the folder."""
    with ExitStack() as held:
        sockets = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in _PORTS]
        ports = {name: s.getsockname()[1] for name, s in zip(_PORTS, sockets, strict=True)}
    flags = ports | {
        "s3.port": s3_port or ports["s3.port"],
        "s3.port.iceberg": 0,
        "dir": folder,
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "s3.ip.bind": "127.0.0.1",
        "s3.localSocket": f"{folder}/s3.sock",
        "filer.localSocket": f"{folder}/filer.sock",
        "master.telemetry": "false",
    }
    return [f"-{name}={value}" for name, value in flags.items()], flags["s3.port"]


class S3Server:
    @staticmethod
    def installed():
        return shutil.which("weed") is not None

    def __enter__(self):
        self._folder = tempfile.TemporaryDirectory()
        flags, port = local_flags(self._folder.name)
        self.endpoint = f"http://127.0.0.1:{port}"
        self.variables = aws_variables(self.endpoint)
        self._process = subprocess.Popen(
            ["weed", "server", "-s3", "-master.volumeSizeLimitMB=512", *flags],
            cwd=self._folder.name,
            env=os.environ | self.variables,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        try:
            eventually(self._takes_writes, 120)
            time.sleep(2)  # Soon after its first write it stalls for 15 s, "warming up".
            eventually(self._takes_writes, 120)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._process.kill()  # It is slow to stop on SIGTERM.
        self._process.wait()
        self._folder.cleanup()

    def _takes_writes(self):
        assert self._process.poll() is None, "weed did not start"
        if not hasattr(self, "_client"):
            keys = (self.variables[f"AWS_{n}"] for n in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY"))
            config = Config(retries={"total_max_attempts": 1}, proxies={})
            session = boto3.Session(*keys, region_name="us-east-1")
            self._client = session.client("s3", endpoint_url=self.endpoint, config=config)
        with suppress(BotoCoreError, ClientError):
            with suppress(ClientError):
                self._client.create_bucket(Bucket=BUCKET)
            key = uuid.uuid4().hex
            return self._client.put_object(Bucket=BUCKET, Key=key, Body=b"ready", IfNoneMatch="*")


class S3Relay:
    """Counts the requests to a server, and can break them."""

    def __init__(self, endpoint):
        self.requests = []
        """The method, path and status of each."""
        self.down = False
        self.answers_to_lose = 0
        relay, target = self, urlsplit(endpoint).netloc

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def forward(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                self.close_connection = True
                if relay.down:
                    return
                headers = {n: v for n, v in self.headers.items() if n != "Expect"}
                upstream = http.client.HTTPConnection(target)
                upstream.request(self.command, self.path, body, headers)
                answer = upstream.getresponse()
                content = answer.read()
                upstream.close()
                relay.requests.append((self.command, self.path, answer.status))
                if relay.answers_to_lose:
                    relay.answers_to_lose -= 1
                    return
                self.send_response_only(answer.status)
                for name, value in answer.getheaders():
                    if name.lower() not in ("transfer-encoding", "connection"):
                        self.send_header(name, value)
                self.send_header("Connection", "close")
                self.end_headers()
                self.wfile.write(content)

            do_GET = do_HEAD = do_PUT = do_DELETE = forward

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.endpoint = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


if __name__ == "__main__":  # Prints the endpoint, and serves until SIGTERM.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with S3Server() as server:
        print(server.endpoint, flush=True)
        signal.pause()
