"""A reverse proxy that serves one path prefix, strips it, and can lose the network."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx


class Proxy(ThreadingHTTPServer):
    def __init__(self, target, prefix):
        super().__init__(("127.0.0.1", 0), _Forward)
        self.http = httpx.Client(base_url=target, timeout=300, trust_env=False)
        self.prefix, self.url = prefix, f"http://127.0.0.1:{self.server_port}{prefix}/"
        self.cut, self.strays = False, []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,)).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
        self.http.close()

    def handle_error(self, *_):
        """A browser hangs up on answers that it no longer wants."""


class _Forward(BaseHTTPRequestHandler):
    def do_GET(self):
        proxy = self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if not self.path.startswith(f"{proxy.prefix}/"):
            proxy.strays.append(self.path)
            return self.send_error(404)
        if proxy.cut:
            return None
        path = self.path.removeprefix(proxy.prefix)
        answer = proxy.http.request(self.command, path, headers=self.headers.items(), content=body)
        self.send_response_only(answer.status_code)
        for name, value in answer.headers.items():
            if name != "transfer-encoding":
                self.send_header(name, value)
        self.end_headers()
        return self.wfile.write(answer.content)

    do_POST = do_GET
