"""Certificates and a SCRAM user for a broker."""

from pathlib import Path

from .kafka import Kafka, kafka_jars
from .process import HOST, run

USER = "ann"
PASSWORD = "s3cret-p4ss w0rd"
STORE_PASSWORD = "changeit"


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


def tls_properties(certificates: Path) -> dict[str, object]:
    properties: dict[str, object] = {}
    for store, file in (("keystore", "broker.p12"), ("truststore", "trust.p12")):
        properties[f"ssl.{store}.type"] = "PKCS12"
        properties[f"ssl.{store}.location"] = certificates / file
        properties[f"ssl.{store}.password"] = STORE_PASSWORD
    return properties


def add_scram_user(kafka: Kafka) -> None:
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
