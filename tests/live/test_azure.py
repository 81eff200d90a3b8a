"""A store on Azure Blob Storage, as Azurite emulates it."""

import json
from collections.abc import Iterator

import pytest

from tests.servers.azurite import Azurite

from .support import ROOT, Kimport, wait_until
from .test_engines import assert_engines_agree
from .test_upkeep import WEB, origins

LOGS = (ROOT / "fixtures/web/expected.jsonl").read_bytes().count(b"\n")


@pytest.fixture(scope="module")
def azurite() -> Iterator[Azurite]:
    with Azurite() as server:
        yield server


def test_rival_imports_joins_and_clean_up(kimport: Kimport, azurite: Azurite) -> None:
    kimport.store, kimport.env = "az://logs/app", azurite.env
    kimport.configure({"shard_rate": "256KiB", "flush_interval": "100ms", "grace": "1s"}, **WEB)
    for rival in [kimport.start("--until-caught-up") for _ in range(2)]:
        assert rival.wait(60) == 0, rival.messages.read_text()
    before = origins(kimport)
    assert len(before) == len(set(before)) == LOGS

    passes = []

    def total(name: str) -> int:
        return sum(done[name] for done in passes)

    def is_clean() -> int:
        passes.append(json.loads(kimport("maintain", kimport.store, "--json").stdout))
        return total("files_deleted") and total("log_files_deleted")

    wait_until(is_clean)
    assert kimport.status()["segments"] <= 3
    assert origins(kimport) == before
    assert "0 problems" in kimport("verify", kimport.store).stdout
    assert_engines_agree(kimport)


def test_a_signature_works_and_is_never_shown(kimport: Kimport, azurite: Azurite) -> None:
    kimport.store = "az://logs/team%20ü/a+b"
    kimport.configure(**WEB)
    unkeyed = {name: value for name, value in azurite.env.items() if "KEY" not in name}

    kimport.env = unkeyed | {"AZURE_STORAGE_SAS_TOKEN": azurite.sas("rl")}
    refused = kimport.catch_up(code=None)
    assert refused.returncode != 0 and "AuthorizationPermissionMismatch" in refused.stderr
    assert "sig=" not in refused.stderr

    kimport.env = unkeyed | {"AZURE_STORAGE_SAS_TOKEN": azurite.sas()}
    kimport.catch_up()
    assert kimport.count() == LOGS
