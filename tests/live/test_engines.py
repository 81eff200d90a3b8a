"""Other engines read what kimport wrote, and agree with `kimport read`."""

from datetime import datetime

import polars as pl
import pytest
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError

from .support import ROOT, as_bytes


def rows_of_kimport(kimport):
    return sorted(
        (
            log["topic"],
            log["partition"],
            log["offset"],
            log["shard"],
            datetime.fromisoformat(log["time"]),
            as_bytes(log["key"]),
            as_bytes(log["log"]),
        )
        for log in kimport.logs()
    )


def rows_of(frame):
    log = pl.coalesce("_raw", pl.col("content").cast(pl.Binary))
    return sorted(
        frame.select("_topic", "_partition", "_offset", "_shard", "_time", "_key", log).rows()
    )


def assert_engines_agree(kimport):
    expected = rows_of_kimport(kimport)
    assert expected
    options = kimport.env or None
    assert rows_of(pl.read_delta(kimport.store, storage_options=options)) == expected
    table = DeltaTable(kimport.store, storage_options=options)
    assert rows_of(pl.DataFrame(table.scan())) == expected
    assert table.version() == kimport.status()["version"]


@pytest.mark.parametrize("fixture", ["java", "librdkafka", "franz-go", "legacy"])
def test_engines_read_each_fixture_before_and_after_a_checkpoint(kimport, tmp_path, fixture):
    kimport.configure(replay=ROOT / "fixtures" / fixture, topic_pattern=".*")
    kimport.catch_up()
    log = tmp_path / "store/_delta_log"
    assert not list(log.glob("*.checkpoint.parquet"))
    assert_engines_agree(kimport)

    kimport("maintain", kimport.store)
    newest = max(log.glob("*.checkpoint.parquet"))
    for commit in log.glob("*.json"):
        if commit.name[:20] < newest.name[:20]:
            commit.unlink()
    assert_engines_agree(kimport)


def test_engines_read_a_store_on_s3(kimport, minio):
    kimport.configure(replay=ROOT / "fixtures/java", topic_pattern=".*")
    kimport.catch_up()
    assert_engines_agree(kimport)
    kimport("maintain", kimport.store)
    assert_engines_agree(kimport)


def test_an_engine_cannot_change_rows(kimport):
    kimport.configure(replay=ROOT / "fixtures/web", topics=["web"])
    kimport.catch_up()
    with pytest.raises(DeltaError, match="(?i)kimportLogstore|feature"):
        DeltaTable(kimport.store).delete("_offset < 5")
    assert_engines_agree(kimport)


def test_kimport_goes_on_from_an_engines_checkpoint(kimport, tmp_path):
    kimport.configure(replay=ROOT / "fixtures/java", topic_pattern=".*")
    kimport.catch_up()
    before, table = kimport.logs(), DeltaTable(kimport.store)
    table.compact_logs(0, table.version())
    table.create_checkpoint()
    for version in range(table.version()):
        (tmp_path / f"store/_delta_log/{version:020}.json").unlink()
    kimport("shards", "split", kimport.store, 0)
    kimport.catch_up()
    assert kimport.logs() == before
    assert_engines_agree(kimport)


def test_an_engines_own_table_is_left_alone(kimport, tmp_path):
    pl.DataFrame({"a": [1]}).write_delta(kimport.store)
    files = set(tmp_path.glob("store/**/*"))
    kimport.configure(replay=ROOT / "fixtures/web", topics=["web"])
    assert "is not a logstore" in kimport.catch_up(code=1).stderr
    assert set(tmp_path.glob("store/**/*")) == files
