"""A real S3 server on loopback, behind a proxy that counts what passes and can misbehave."""

import http.client
import os
import re
import socket
import subprocess
import sys
import threading
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from tests.server import wait_for

# No process may look for real credentials or reach a real endpoint, even by a library's default.
ENVIRONMENT = {
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "NO_PROXY": "127.0.0.1",
}
_REFUSAL = b"<Error><Code>InvalidAccessKeyId</Code><Message>No such access key.</Message></Error>"


def unanswered_socket():
    """Bound, so that nothing else takes its port, and not listening."""
    held = socket.socket()
    held.bind(("127.0.0.1", 0))
    return held


class Moto:
    def __init__(self, folder):
        import boto3

        command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", "0"]
        with (log := folder / "moto.log").open("w") as output:
            self._process = subprocess.Popen(command, stdout=output, stderr=output)
        self.port = int(wait_for(lambda: re.search(r"127.0.0.1:([1-9]\d*)", log.read_text()))[1])
        self.client = boto3.client("s3", endpoint_url=f"http://127.0.0.1:{self.port}")

    def stop(self):
        self._process.terminate()
        self._process.wait()


class Exchange(NamedTuple):
    method: str
    target: str
    start: int
    sent_bytes: int

    @property
    def is_download(self):
        return self.method == "GET" and "?" not in self.target


class Proxy(ThreadingHTTPServer):
    """`meddle(method, target, start)` may return "refuse", or the bytes to send before a cut."""

    request_queue_size = 64

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), _Forwarder)
        self.upstream_port, self.url = port, f"http://127.0.0.1:{self.server_port}"
        self.exchanges, self.meddle = [], lambda method, target, start: None
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        self.shutdown()
        self.server_close()


class _Forwarder(BaseHTTPRequestHandler):
    def forward(self):
        start = int(re.search(r"\d+", self.headers.get("Range", "0"))[0])
        fate = self.server.meddle(self.command, self.path, start)
        if fate == "refuse":
            status, headers, body = 403, [], _REFUSAL * (self.command == "GET")
        else:
            upstream = http.client.HTTPConnection("127.0.0.1", self.server.upstream_port)
            with closing(upstream):
                upstream.request(self.command, self.path, headers=self.headers)
                reply = upstream.getresponse()
                status, headers, body = reply.status, reply.getheaders(), reply.read()
            body = body[:fate]
        self.server.exchanges.append(Exchange(self.command, self.path, start, len(body)))
        with suppress(ConnectionError):
            self.send_response_only(status)
            for header in headers:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body)

    do_GET = do_HEAD = forward  # noqa: N815


class Bucket:
    def __init__(self, moto, proxy, name):
        self.client, self.proxy, self.name, self.url = moto.client, proxy, name, f"s3://{name}"
        self.client.create_bucket(Bucket=name)

    def put(self, key, content):
        self.client.put_object(Bucket=self.name, Key=key, Body=content)
        return f"{self.url}/{key}"

    def put_folder(self, key, folder):
        for path in folder.rglob("*"):
            if path.is_file():
                self.put(f"{key}/{path.relative_to(folder).as_posix()}", path.read_bytes())
        return f"{self.url}/{key}"

    def downloaded_bytes(self, name=""):
        downloads = [each for each in self.proxy.exchanges if each.is_download]
        return sum(each.sent_bytes for each in downloads if each.target.endswith(name))
