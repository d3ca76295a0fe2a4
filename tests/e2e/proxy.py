"""A loopback proxy in front of a store, which adds latency and faults.

with Proxy(minio["AWS_ENDPOINT_URL"], fault_rate=0.2) as proxy:
    host.env["AWS_ENDPOINT_URL"] = proxy.url
"""

import argparse
import collections
import contextlib
import dataclasses
import io
import random
import socket
import socketserver
import struct
import threading
import time
import urllib.parse

FAULTS = (
    "500",
    "503",
    "reset",  # before the store has seen the request
    "lost-reply",  # after the store has applied it
    "stall",
    "short-body",
    "flipped-reply",
    "flipped-request",
    "error-in-200",
)
BUFFER_SIZE = 1 << 20


@dataclasses.dataclass
class Request:
    method: str
    target: str
    headers: dict  # by lower-case name
    fault: str | None = None
    status: int | None = None
    bytes_up: int = 0  # of the bodies
    bytes_down: int = 0


@dataclasses.dataclass
class Reply:
    """What an interceptor answers in the store's place."""

    status: int
    body: bytes = b""
    headers: dict = dataclasses.field(default_factory=dict)


def s3_error(status, code, **headers):
    body = f"<Error><Code>{code}</Code><Message>Said by the proxy</Message></Error>"
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    return Reply(status, body.encode(), {"content-type": "application/xml"} | named)


CANNED = {
    "500": s3_error(500, "InternalError"),
    "503": s3_error(503, "SlowDown"),
    "error-in-200": s3_error(200, "InternalError"),
}


class Proxy:
    """Every attribute may be changed while it runs.

    `delay` is added to each request. `fault_rate` of them get one of `faults`; a stall is silent
    for `stall` seconds and then resets. While `down`, every request is reset. `intercept(request)`
    may change the headers, set the fault, or return a Reply. `tls` is an ssl.SSLContext.
    """

    def __init__(self, upstream_url, delay=0.0, fault_rate=0.0, seed=0, *, port=0, tls=None):
        upstream = urllib.parse.urlsplit(upstream_url)
        self.upstream = (upstream.hostname, upstream.port)
        self.delay = delay
        self.fault_rate = fault_rate
        self.faults = FAULTS
        self.stall = 1.0
        self.down = False
        self.intercept = lambda request: None
        self.requests = []
        self.connections = 0
        self.tls = tls
        self.random = random.Random(seed)
        self.closing = threading.Event()
        self._server = Server(("127.0.0.1", port), Connection)
        self._server.proxy = self
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_address[1]}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.down = True
        self.closing.set()
        self._server.shutdown()
        self._server.server_close()

    @property
    def bytes_up(self):
        return sum(request.bytes_up for request in self.requests)

    @property
    def bytes_down(self):
        return sum(request.bytes_down for request in self.requests)

    @property
    def injected(self):
        """How often each fault was chosen."""
        return collections.Counter(request.fault for request in self.requests if request.fault)

    def choose_fault(self):
        if self.down:
            return "reset"
        return self.random.choice(self.faults) if self.random.random() < self.fault_rate else None


class Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    allow_reuse_address = True
    request_queue_size = 256


class Peer:
    """One end of a connection that speaks HTTP/1.1."""

    def __init__(self, connection):
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket = connection
        self.reader = connection.makefile("rb")

    def read_head(self):
        first = self.reader.readline().decode("latin-1").strip()
        if not first:
            raise EOFError
        headers = {}
        while line := self.reader.readline().decode("latin-1").strip():
            name, _, value = line.partition(":")
            headers[name.lower()] = value.strip()
        return first, headers

    def send_head(self, first, headers):
        lines = [first, *(f"{name}: {value}" for name, value in headers.items()), "", ""]
        self.socket.sendall("\r\n".join(lines).encode("latin-1"))

    def body(self, headers):
        """Returns a stream and its length. A chunked body is read whole, and given a length."""
        if headers.pop("transfer-encoding", None) is None:
            return self.reader, int(headers.get("content-length", 0))
        chunks = []
        while size := int(self.reader.readline().split(b";")[0], 16):
            chunks.append(self.reader.read(size))
            self.reader.readline()
        self.reader.readline()
        headers["content-length"] = sum(map(len, chunks))
        return io.BytesIO(b"".join(chunks)), headers["content-length"]

    def close(self):
        self.reader.close()
        self.socket.close()


class Connection(socketserver.BaseRequestHandler):
    """One client's connection, and the one to the store that belongs to it."""

    def handle(self):
        self.proxy = self.server.proxy
        self.proxy.connections += 1
        self.buffer = memoryview(bytearray(BUFFER_SIZE))
        self.store = None
        with contextlib.suppress(OSError, EOFError), contextlib.ExitStack() as peers:
            peers.callback(self.leave_store)
            connection = self.request
            if self.proxy.tls:
                connection = self.proxy.tls.wrap_socket(connection, server_side=True)
            self.client = peers.enter_context(contextlib.closing(Peer(connection)))
            while self.serve():
                pass
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    def leave_store(self):
        if self.store:
            self.store.close()
        self.store = None

    def serve(self):
        """Handles one request. False resets the connection."""
        first, headers = self.client.read_head()
        request = Request(*first.split(" ")[:2], headers, self.proxy.choose_fault())
        self.proxy.requests.append(request)
        reply = self.proxy.intercept(request) or CANNED.get(request.fault)
        time.sleep(self.proxy.delay)
        if request.fault == "stall":
            self.proxy.closing.wait(self.proxy.stall)
        if request.fault in ("reset", "stall"):
            return False
        if headers.pop("expect", None):
            self.client.send_head("HTTP/1.1 100 Continue", {})
        return self.answer(request, reply) if reply else self.forward(request)

    def pump(self, source, size, destination, flip=False):
        """Copies `size` bytes, and may change one bit. Reads them all, whoever stops listening."""
        flip_at = self.proxy.random.randrange(size) if flip and size else -1
        done = 0
        while done < size:
            count = source.readinto1(self.buffer[: size - done])
            if not count:
                raise EOFError
            if done <= flip_at < done + count:
                self.buffer[flip_at - done] ^= 1 << self.proxy.random.randrange(8)
            try:
                if destination:
                    destination.socket.sendall(self.buffer[:count])
            except OSError:
                destination = None
            done += count

    def answer(self, request, reply):
        source, request.bytes_up = self.client.body(request.headers)
        self.pump(source, request.bytes_up, None)
        request.status = reply.status
        headers = reply.headers | {"content-length": len(reply.body)}
        self.client.send_head(f"HTTP/1.1 {reply.status} Proxy", headers)
        if request.method != "HEAD":
            self.client.socket.sendall(reply.body)
        return True

    def forward(self, request):
        self.store = self.store or Peer(socket.create_connection(self.proxy.upstream))
        source, request.bytes_up = self.client.body(request.headers)
        self.store.send_head(f"{request.method} {request.target} HTTP/1.1", request.headers)
        self.pump(source, request.bytes_up, self.store, request.fault == "flipped-request")

        first, headers = self.store.read_head()
        request.status = int(first.split(" ")[1])
        if request.fault == "lost-reply":
            return False
        source, size = (None, 0) if request.method == "HEAD" else self.store.body(headers)
        cut = request.fault == "short-body" and size > 0
        request.bytes_down = self.proxy.random.randrange(size) if cut else size
        store_closes = headers.pop("connection", "").lower() == "close"
        self.client.send_head(first, headers)
        self.pump(source, request.bytes_down, self.client, request.fault == "flipped-reply")
        if cut:
            raise EOFError  # an orderly close, which only the length gives away
        if store_closes:
            self.leave_store()
        return True


def main():
    parser = argparse.ArgumentParser(description="Adds latency and faults to a store on loopback.")
    parser.add_argument("upstream_url")
    parser.add_argument("--delay", type=float, default=0.0, help="seconds added to each request")
    parser.add_argument("--fault-rate", type=float, default=0.0, help="from 0 to 1")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--port", type=int, default=0)
    with Proxy(**vars(parser.parse_args())) as proxy, contextlib.suppress(KeyboardInterrupt):
        print(proxy.url, flush=True)
        proxy.closing.wait()


if __name__ == "__main__":
    main()
