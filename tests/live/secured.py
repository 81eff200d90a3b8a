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
from tests.servers.kafka import kafka_jars
from tests.servers.process import HOST, free_ports, run

USER = "ann"
PASSWORD = "s3cret-p4ss w0rd"
CLIENT_SECRET = "cl1ent:s3cret+%"
STORE_PASSWORD = "changeit"
MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER")
# "brief" ends its sessions after a second, and "mutual" wants a client certificate.
LISTENERS = {"tls": "SSL", "mutual": "SSL", "secure": "SASL_SSL", "brief": "SASL_PLAINTEXT"}
_LOGIN_MODULES = {
    "PLAIN": f'plain.PlainLoginModule required user_{USER}="{PASSWORD}"',
    "SCRAM-SHA-256": "scram.ScramLoginModule required",
    "SCRAM-SHA-512": "scram.ScramLoginModule required",
    "OAUTHBEARER": "oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub=kafka",
}


def make_certificates(folder: Path) -> None:
    """NAME.pem and NAME.key for `ca`, `broker` and `client`, and a self-signed `stranger`."""
    signed = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE"
    names = f"-addext subjectAltName=IP:{HOST},DNS:kafka.test"
    options = {"ca": "", "stranger": "", "client": signed, "broker": f"{signed} {names}"}
    commands = [
        f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
        f" -subj /CN={name} -keyout {name}.key -out {name}.pem {more}"
        for name, more in options.items()
    ]
    locked = f"-passout pass:{STORE_PASSWORD}"
    commands += [
        f"openssl pkcs12 -export -in broker.pem -inkey broker.key -out broker.p12 {locked}",
        f"keytool -importcert -noprompt -file ca.pem -keystore trust.p12 -storepass {STORE_PASSWORD}",
    ]
    for command in commands:
        run(command.split(), cwd=folder)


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
        _add_scram_user(kafka)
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
    for store, file in (("keystore", "broker.p12"), ("truststore", "trust.p12")):
        properties[f"ssl.{store}.type"] = "PKCS12"
        properties[f"ssl.{store}.location"] = certificates / file
        properties[f"ssl.{store}.password"] = STORE_PASSWORD
    for listener in ("secure", "brief"):
        for mechanism, module in _LOGIN_MODULES.items():
            key = f"listener.name.{listener}.{mechanism.lower()}.sasl.jaas.config"
            properties[key] = f"org.apache.kafka.common.security.{module};"
    return properties


def _add_scram_user(kafka: Kafka) -> None:
    for mechanism in ("SCRAM-SHA-256", "SCRAM-SHA-512"):
        change = ["--alter", "--entity-type=users", f"--entity-name={USER}"]
        change.append(f"--add-config={mechanism}=[password={PASSWORD}]")
        if kafka.version.startswith("2."):
            settings = (kafka.directory / "zookeeper.properties").read_text()
            port = settings.split("clientPort=")[1].split()[0]
            java = ["java", "-cp", f"{kafka_jars(kafka.version)}/*", "kafka.admin.ConfigCommand"]
            run([*java, f"--zookeeper={HOST}:{port}", *change])
        else:
            kafka.tool("ConfigCommand", *change)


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
