"""TLS, SASL and ACLs, against real brokers."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import Path

import pytest
from confluent_kafka import Consumer, TopicPartition
from confluent_kafka.admin import ResourceType

from tests.servers import VERSIONS
from tests.servers.security import PASSWORD, USER, make_certificates

from .secured import (
    CLIENT_SECRET,
    Secured,
    secured_kafka,
    token,
    token_endpoint,
)
from .support import Kimport, new_topic, produce, wait_until

Table = dict[str, object]
Connect = Callable[..., None]

TRUSTING = {"ca_file": "ca.pem"}
VALUES = [f"line {number}" for number in range(300)]
PASSWORD_MECHANISMS = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]
# Kafka 2.1 cannot end a session.
newest_only = pytest.mark.parametrize("secured", [max(VERSIONS)], indirect=True)


@pytest.fixture(scope="module")
def certificates(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("certificates")
    make_certificates(folder)
    return folder


@pytest.fixture(scope="module", params=VERSIONS)
def secured(request: pytest.FixtureRequest, certificates: Path) -> Iterator[Secured]:
    with secured_kafka(request.param, certificates) as broker:
        yield broker


@pytest.fixture
def topic(secured: Secured) -> str:
    name = new_topic(secured.kafka)
    produce(secured.kafka, name, VALUES)
    return name


@pytest.fixture
def connect(kimport: Kimport, secured: Secured, certificates: Path, topic: str) -> Connect:
    """Configures an import of `topic` through a listener, with the certificates beside it."""
    for file in certificates.iterdir():
        (kimport.folder / file.name).write_bytes(file.read_bytes())

    def configure(listener: str, **keys: object) -> None:
        brokers = secured.addresses.get(listener, secured.kafka.bootstrap)
        kimport.configure(brokers=brokers, topics=[topic], group=topic, **keys)

    return configure


def as_user(mechanism: str = "SCRAM-SHA-256", password: str = PASSWORD) -> Table:
    return {"mechanism": mechanism, "username": USER, "password": password}


def as_client(url: str, secret: str = CLIENT_SECRET) -> Table:
    endpoint = {"mechanism": "OAUTHBEARER", "token_url": url, "token_ca_file": "ca.pem"}
    return endpoint | {"client_id": USER, "client_secret": secret, "scope": "logs"}


def run_keeping(kimport: Kimport, secrets: Sequence[str], code: int) -> str:
    """Runs to the end, and checks that no secret is in the output or the store."""
    done = kimport("run", "--verbose", "--config", kimport.config, "--until-caught-up", code=code)
    stored = (file.read_bytes() for file in Path(kimport.store).rglob("*") if file.is_file())
    seen = b"".join([(done.stdout + done.stderr).encode(), *stored])
    assert not [secret for secret in secrets if secret.encode() in seen]
    return done.stderr


def assert_imports(kimport: Kimport, *secrets: str) -> None:
    run_keeping(kimport, secrets, 0)
    assert [log["log"] for log in kimport.logs()] == VALUES


def assert_refused(kimport: Kimport, words: str, *secrets: str, code: int = 1) -> None:
    assert words in run_keeping(kimport, secrets, code)
    assert kimport.count() == 0


def test_tls_trusts_the_given_authority(kimport: Kimport, connect: Connect) -> None:
    connect("tls", tls=TRUSTING)
    assert_imports(kimport)


def test_tls_trusts_the_systems_authorities(
    kimport: Kimport, connect: Connect, certificates: Path
) -> None:
    kimport.env["SSL_CERT_FILE"] = str(certificates / "ca.pem")
    connect("tls", tls=True)
    assert_imports(kimport)


def test_a_certificate_is_verified_unless_that_is_turned_off(
    kimport: Kimport, connect: Connect
) -> None:
    for tls in (True, {"ca_file": "stranger.pem"}):
        connect("tls", tls=tls)
        assert_refused(kimport, "certificate from an authority that is not trusted")
    connect("tls", tls=TRUSTING | {"server_name": "other.test"})
    assert_refused(kimport, "certificate for another name")
    connect("tls", tls={"insecure": True})
    assert_imports(kimport)


def test_mutual_tls_needs_a_certificate_that_the_broker_trusts(
    kimport: Kimport, connect: Connect, certificates: Path
) -> None:
    for identity in ({}, {"cert_file": "stranger.pem", "key_file": "stranger.key"}):
        connect("mutual", tls=TRUSTING | identity)
        assert_refused(kimport, "client certificate")
    key = kimport.env["CLIENT_KEY"] = (certificates / "client.key").read_text()
    connect("mutual", tls=TRUSTING | {"cert_file": "client.pem", "key": "${CLIENT_KEY}"})
    assert_imports(kimport, key.splitlines()[1])


@pytest.mark.parametrize("mechanism", PASSWORD_MECHANISMS)
def test_only_the_right_password_signs_in(
    kimport: Kimport, connect: Connect, mechanism: str
) -> None:
    connect("secure", tls=TRUSTING, sasl=as_user(mechanism, "wr0ng-guess"))
    assert_refused(kimport, f'refused the password of "{USER}"', "wr0ng-guess")
    kimport.env["KAFKA_PASSWORD"] = PASSWORD
    connect("secure", tls=TRUSTING, sasl=as_user(mechanism, "${KAFKA_PASSWORD}"))
    assert_imports(kimport, PASSWORD)


def test_only_a_live_token_signs_in(kimport: Kimport, connect: Connect) -> None:
    connect("secure", tls=TRUSTING, sasl={"mechanism": "OAUTHBEARER", "token_file": "token"})
    expired, live = token(-30), token()
    (kimport.folder / "token").write_text(expired)
    assert_refused(kimport, "refused the token", expired)
    (kimport.folder / "token").write_text(live + "\r\n")
    assert_imports(kimport, live)


def test_client_credentials_are_exchanged_for_one_token(
    kimport: Kimport, connect: Connect, certificates: Path
) -> None:
    with token_endpoint(certificates, 3600) as (url, issued):
        connect("secure", tls=TRUSTING, sasl=as_client(url, "wr0ng-guess"))
        assert_refused(kimport, "invalid_client", "wr0ng-guess")
        connect("secure", tls=TRUSTING, sasl=as_client(url))
        assert_imports(kimport, CLIENT_SECRET)
    assert len(issued) == 1


@pytest.mark.parametrize(
    ("listener", "keys", "words", "code"),
    [
        ("tls", {}, "set tls = true", 2),
        ("plaintext", {"tls": TRUSTING}, "speaks plaintext, not TLS", 2),
        ("secure", {"tls": TRUSTING}, "requires SASL", 1),
        ("plaintext", {"sasl": as_user()}, "does not use SASL", 2),
    ],
)
def test_a_listener_of_another_kind_is_named(
    kimport: Kimport, connect: Connect, listener: str, keys: Table, words: str, code: int
) -> None:
    connect(listener, **keys)
    assert_refused(kimport, words, PASSWORD, code=code)


def test_a_topic_that_an_acl_withholds_is_named(
    kimport: Kimport, connect: Connect, secured: Secured, topic: str
) -> None:
    secured.reserve(ResourceType.TOPIC, topic)
    connect("secure", tls=TRUSTING, sasl=as_user())
    assert_refused(kimport, f'"{topic}": an ACL refuses', PASSWORD)


def test_a_group_that_an_acl_withholds_is_named(
    kimport: Kimport, connect: Connect, secured: Secured, topic: str
) -> None:
    secured.reserve(ResourceType.GROUP, topic)
    connect("secure", tls=TRUSTING, sasl=as_user(), start={"group": topic})
    assert_refused(kimport, f'group "{topic}": an ACL refuses', PASSWORD)


def group_offset(secured: Secured, topic: str) -> int:
    """What librdkafka reads as the offset of the group that is named after the topic."""
    consumer = Consumer({"bootstrap.servers": secured.kafka.bootstrap, "group.id": topic})
    with closing(consumer):
        return consumer.committed([TopicPartition(topic, 0)], timeout=30)[0].offset


def assert_outlives_its_sessions(
    kimport: Kimport, secured: Secured, topic: str, each_round: Callable[[], None] = lambda: None
) -> None:
    """Each round waits for a commit, which comes a flush interval of one second after its logs."""
    process = kimport.start()
    for rounds in range(1, 7):
        wait_until(lambda rounds=rounds: kimport.count() == rounds * len(VALUES))
        each_round()
        produce(secured.kafka, topic, VALUES)
    wait_until(lambda: kimport.count() == 7 * len(VALUES))
    kimport.stop(process)
    assert [log["log"] for log in kimport.logs()] == 7 * VALUES
    assert group_offset(secured, topic) == 7 * len(VALUES)
    # Renewed in place: a broker hangs up on a session that has run out.
    assert 0 < process.messages.read_text().count("connected to") < 8


@newest_only
@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-512"])
def test_sessions_of_one_second_are_renewed(
    kimport: Kimport, connect: Connect, secured: Secured, topic: str, mechanism: str
) -> None:
    connect("brief", sasl=as_user(mechanism))
    assert_outlives_its_sessions(kimport, secured, topic)


@newest_only
def test_a_token_file_is_read_again(
    kimport: Kimport, connect: Connect, secured: Secured, topic: str
) -> None:
    def rotate() -> None:
        (kimport.folder / "next").write_text(token(4))
        (kimport.folder / "next").replace(kimport.folder / "token")

    connect("brief", sasl={"mechanism": "OAUTHBEARER", "token_file": "token"})
    rotate()
    assert_outlives_its_sessions(kimport, secured, topic, rotate)


@newest_only
def test_tokens_are_replaced_before_they_expire(
    kimport: Kimport, connect: Connect, secured: Secured, topic: str, certificates: Path
) -> None:
    with token_endpoint(certificates, 3) as (url, issued):
        connect("brief", sasl=as_client(url))
        assert_outlives_its_sessions(kimport, secured, topic)
    assert len(issued) > 2
