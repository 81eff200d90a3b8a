"""A broker with a listener for each kind of security, and a token endpoint to go with it."""

import base64
import json
import ssl
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, unquote_plus

from confluent_kafka import admin

from tests.servers import Kafka
from tests.servers.process import HOST, free_ports
from tests.servers.security import PASSWORD, USER, add_scram_user, tls_properties

CLIENT_SECRET = "cl1ent:s3cret+%"
MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER")
# "brief" ends its sessions after a second, and "mutual" wants a client certificate.
LISTENERS = {"tls": "SSL", "mutual": "SSL", "secure": "SASL_SSL", "brief": "SASL_PLAINTEXT"}
_LOGIN_MODULES = {
    "PLAIN": f'plain.PlainLoginModule required user_{USER}="{PASSWORD}"',
    "SCRAM-SHA-256": "scram.ScramLoginModule required",
    "SCRAM-SHA-512": "scram.ScramLoginModule required",
    "OAUTHBEARER": "oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub=kafka",
}


@dataclass
class Secured:
    """`kafka.bootstrap` is a plaintext listener, on which tests may do anything."""

    kafka: Kafka
    addresses: dict[str, str]

    def reserve(self, kind: admin.ResourceType, name: str) -> None:
        """Gives a topic or group to somebody else, which shuts `USER` out of it."""
        literal, allow = admin.ResourcePatternType.LITERAL, admin.AclPermissionType.ALLOW
        acl = admin.AclBinding(kind, name, literal, "User:bob", "*", admin.AclOperation.ALL, allow)
        client = admin.AdminClient({"bootstrap.servers": self.kafka.bootstrap})
        client.create_acls([acl])[acl].result()


@contextmanager
def secured_kafka(version: str, certificates: Path) -> Iterator[Secured]:
    ports = free_ports(len(LISTENERS))
    addresses = {name: f"{HOST}:{port}" for name, port in zip(LISTENERS, ports, strict=True)}
    with Kafka(version, properties=_properties(version, certificates, addresses)) as kafka:
        add_scram_user(kafka)
        yield Secured(kafka, addresses)


def _properties(version: str, certificates: Path, addresses: dict[str, str]) -> dict[str, object]:
    listeners = "".join(f",{name.upper()}://{address}" for name, address in addresses.items())
    protocols = {"plaintext": "PLAINTEXT", "controller": "PLAINTEXT", **LISTENERS}
    properties: dict[str, object] = {
        "listeners": f"PLAINTEXT://{HOST}:{{port}}{listeners}{{controller}}",
        "listener.security.protocol.map": ",".join(
            f"{k.upper()}:{v}" for k, v in protocols.items()
        ),
        "sasl.enabled.mechanisms": ",".join(MECHANISMS),
        "listener.name.mutual.ssl.client.auth": "required",
        "listener.name.brief.connections.max.reauth.ms": 1000,
        "authorizer.class.name": "kafka.security.auth.SimpleAclAuthorizer"
        if version.startswith("2.")
        else "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "allow.everyone.if.no.acl.found": "true",
        "super.users": "User:ANONYMOUS",
    }
    properties |= tls_properties(certificates)
    for listener in ("secure", "brief"):
        for mechanism, module in _LOGIN_MODULES.items():
            key = f"listener.name.{listener}.{mechanism.lower()}.sasl.jaas.config"
            properties[key] = f"org.apache.kafka.common.security.{module};"
    return properties


def token(seconds: float = 3600) -> str:
    """An unsigned token for `USER`, which is what a broker takes unless it is told of an issuer."""
    parts = ({"alg": "none"}, {"sub": USER, "iat": time.time() - 60, "exp": time.time() + seconds})
    encoded = (base64.urlsafe_b64encode(json.dumps(part).encode()).decode() for part in parts)
    return ".".join(part.rstrip("=") for part in encoded) + "."


@contextmanager
def token_endpoint(certificates: Path, seconds: int) -> Iterator[tuple[str, list[str]]]:
    """An HTTPS endpoint for client credentials: its URL, and the tokens it has issued."""
    issued: list[str] = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
            basic = base64.b64decode(self.headers["Authorization"].split()[1]).decode()
            known = [unquote_plus(half) for half in basic.split(":")] == [USER, CLIENT_SECRET]
            answer: dict[str, object] = {"error": "invalid_client"}
            if known and form == {"grant_type": ["client_credentials"], "scope": ["logs"]}:
                issued.append(token(seconds))
                answer = {"access_token": issued[-1], "expires_in": seconds}
            body = json.dumps(answer).encode()
            self.send_response(401 if "error" in answer else 200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificates / "broker.pem", certificates / "broker.key")
    with ThreadingHTTPServer((HOST, 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"https://{HOST}:{server.server_port}/token", issued
        finally:
            server.shutdown()
