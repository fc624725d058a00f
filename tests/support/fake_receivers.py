"""Fake webhook and SMTP servers that receive notifications, on loopback."""

import ipaddress
import json
import ssl
import threading
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from dashboard.supervisor import find_free_port

HOST = "127.0.0.1"


def create_tls_context(path):
    """Return a server context whose self-signed certificate is written to `path`."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=loopback")
    valid_from = datetime(2020, 1, 1, tzinfo=UTC)
    valid_until = datetime(2120, 1, 1, tzinfo=UTC)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, valid_from, valid_until)
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(HOST))]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private_key_pem = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(private_key_pem + certificate.public_bytes(pem))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path)
    return context


@contextmanager
def run_webhook_receiver(tls=None):
    """Yield a receiver whose `response` is an HTTP status, or "hang", "trickle" or "malformed".

    An error response quotes the URL, as those of real servers do.
    """
    receiver = SimpleNamespace(posts=[], response=200, retry_after=None)
    closing = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            receiver.posts.append(SimpleNamespace(path=self.path, headers=self.headers, json=body))
            if receiver.response == "hang":
                closing.wait()
            elif receiver.response == "trickle":
                with suppress(OSError):
                    self.wfile.write(b"HTTP/1.0 200 OK\r\nSlow: ")
                    while not closing.wait(0.02):
                        self.wfile.write(b".")
            elif receiver.response == "malformed":
                self.wfile.write(b"HTTP/1.0 500 No\r\nnot a header\r\n\r\n")
            else:
                self.send_response(receiver.response)
                self.send_header("Location", f"{receiver.url}/moved")
                if receiver.retry_after:
                    self.send_header("Retry-After", receiver.retry_after)
                self.end_headers()
                self.wfile.write(b"ok" if receiver.response == 200 else self.path.encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer((HOST, 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        receiver.address = f"{HOST}:{server.server_port}"
        receiver.url = f"{'https' if tls else 'http'}://{receiver.address}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield receiver
        finally:
            closing.set()
            server.shutdown()


class MailReceiver:
    def __init__(self):
        self.port = find_free_port(HOST)
        self.messages = []
        self.rcpt_responses = {}

    async def handle_RCPT(self, server, session, envelope, address, options):
        envelope.rcpt_tos.append(address)
        return self.rcpt_responses.get(address, "250 OK")

    async def handle_DATA(self, server, session, envelope):
        self.messages.append((envelope.rcpt_tos, message_from_bytes(envelope.content, policy=policy.default)))
        return "250 OK"

    @property
    def recipients(self):
        return sorted(address for addresses, _ in self.messages for address in addresses)


@contextmanager
def run_mail_receiver(password=None, **options):
    def check_password(server, session, envelope, mechanism, login):
        return AuthResult(success=login.password.decode() == password, handled=False)

    receiver = MailReceiver()
    controller = Controller(
        receiver,
        HOST,
        receiver.port,
        server_hostname="loopback",
        ready_timeout=60,
        authenticator=check_password,
        **options,
    )
    controller.start()
    try:
        yield receiver
    finally:
        controller.stop()
