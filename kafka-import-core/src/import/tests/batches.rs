//! What becomes of each kind of record batch.

use jiff::Timestamp;
use kafka_protocol::messages::ApiKey;

use super::rig::*;
use crate::replay::testing::{Action, Batch, Codec, Record, Response, seal};
use crate::units::MIB;
use crate::{ErrorKind, Format, Isolation, OnError, Size, Start, clock};

#[tokio::test(start_paused = true)]
async fn every_codec_and_framing_gives_the_same_logs() {
    let mut rig = Rig::new(1);
    let batch = Batch::of(values("a", 0..10));
    Codec::ALL.into_iter().for_each(|codec| rig.append(0, &batch.clone().codec(codec)));
    let joined = |codec: Codec, plain: &[u8]| {
        [codec.compress(&plain[..13]), codec.compress(&plain[13..])].concat()
    };
    let little_endian = |codec: Codec, plain: &[u8]| {
        let mut bytes = codec.compress(plain);
        bytes[8..16].reverse();
        bytes
    };
    let framings = [
        (Codec::Gzip, joined as fn(Codec, &[u8]) -> Vec<u8>),
        (Codec::Zstd, joined),
        (Codec::Lz4, joined),
        (Codec::Xerial, little_endian),
    ];
    for ((codec, frame), base) in framings.into_iter().zip((80..).step_by(10)) {
        let bytes = batch.clone().codec(codec).encode_with(base, 0, |plain| frame(codec, plain));
        rig.broker.append_raw(APP, 0, bytes, base + 10);
        rig.expect(partition(0), base, &batch);
    }
    rig.catch_up().await.unwrap();
    assert_eq!(rig.assert_exact().await.len(), 120);
}

#[tokio::test(start_paused = true)]
async fn old_message_formats_keep_their_offsets() {
    let mut rig = Rig::new(1);
    rig.append(0, &Batch::of(["v0"]).magic(0));
    rig.append(
        0,
        &Batch::of(values("v1-", 0..5)).magic(1).codec(Codec::Gzip).compacted(&[0, 2, 4]),
    );
    rig.append(0, &Batch::of(["v2"]));
    let lz4 = Batch::of(["x", "y"]).magic(0).codec(Codec::Lz4);
    let wrong_checksum = |plain: &[u8]| {
        let mut frame = Codec::Lz4.compress(plain);
        frame[6] ^= 0xff;
        frame
    };
    rig.broker.append_raw(APP, 0, lz4.encode_with(7, 0, wrong_checksum), 9);
    rig.expect(partition(0), 7, &lz4);
    rig.catch_up().await.unwrap();
    let offsets: Vec<_> = rig.assert_exact().await.iter().map(|log| log.offset).collect();
    assert_eq!(offsets, [0, 1, 3, 5, 6, 7, 8]);
}

#[tokio::test(start_paused = true)]
async fn a_last_batch_cut_at_any_byte_is_fetched_again() {
    let mut rig = Rig::new(1);
    let size = Batch::of(["a100"]).encode(0, 0).len();
    (100..102 + size as i64).for_each(|number| rig.produce(0, "a", number..number + 1));
    let mut kept = size..;
    rig.broker.on_response(move |_, response| {
        let Response::Fetch(fetch) = response else { return };
        for data in fetch.responses.iter_mut().flat_map(|topic| &mut topic.partitions) {
            data.records.iter_mut().for_each(|records| records.truncate(kept.next().unwrap()));
        }
    });
    rig.catch_up().await.unwrap();
    rig.assert_exact().await;
    assert!(rig.broker.calls(ApiKey::Fetch).len() >= size);
}

#[tokio::test(start_paused = true)]
async fn a_batch_that_cannot_be_read_is_a_reject_and_later_ones_are_imported() {
    type Spoil = fn(&mut [u8]);
    let spoil: [(&str, Spoil); 5] = [
        ("corrupt", |batch| batch[70] ^= 1),
        // The top byte of its last offset.
        ("corrupt", |batch| batch[23] = 0x70),
        ("unknown_compression", |batch| set_codec(batch, 5)),
        ("unknown_compression", |batch| set_codec(batch, 6)),
        ("unknown_compression", |batch| set_codec(batch, 7)),
    ];
    for (reason, spoil) in spoil {
        let mut rig = Rig::new(1);
        rig.produce(0, "a", 0..10);
        let mut bad = Batch::of(values("a", 10..20)).encode(10, 0).to_vec();
        spoil(&mut bad);
        rig.broker.append_raw(APP, 0, bad.clone(), 20);
        rig.produce(0, "a", 20..30);
        let total = rig.catch_up().await.unwrap().total();
        rig.assert_exact().await;
        assert_eq!((total.messages, total.rejected[reason], total.lost), (30, 10, 0));
        let [reject] = &rig.rejects().await[..] else { panic!("not one reject") };
        assert_eq!((reject.offset, reject.end_offset, &reject.bytes), (10, 20, &Some(bad)));
    }
}

fn set_codec(batch: &mut [u8], code: u8) {
    batch[22] |= code;
    seal(batch);
}

#[tokio::test(start_paused = true)]
async fn a_start_inside_a_batch_takes_only_what_follows() {
    let mut rig = Rig::new(1);
    rig.broker.set_log_start(APP, 0, 100);
    rig.append(0, &Batch::new((100..110).map(|n| Record::new(n.to_string()).millis(n))));
    rig.forget(100..105);
    rig.import().start = Start::Time(Timestamp::from_millisecond(105).unwrap());
    rig.catch_up().await.unwrap();
    assert_eq!(rig.assert_exact().await.len(), 5);
}

#[tokio::test(start_paused = true)]
async fn a_compacted_log_has_no_gap() {
    let mut rig = Rig::new(1);
    rig.broker.skip_to(APP, 0, 10);
    rig.append(0, &Batch::of(values("a", 10..20)).compacted(&[0, 2]));
    rig.append(0, &Batch::of(values("a", 20..25)).compacted(&[]));
    rig.broker.skip_to(APP, 0, 40);
    rig.produce(0, "a", 40..41);
    rig.catch_up().await.unwrap();
    assert_eq!(rig.assert_exact().await.len(), 3);
    assert_eq!((rig.position(0).await, rig.counters().await.lost), (41, 0));
    assert_eq!(rig.events().await, []);
}

#[tokio::test(start_paused = true)]
async fn only_committed_records_are_imported_from_any_start() {
    let data = |producer, value: &str| Batch::of([value, value]).transaction(producer);
    let log = [
        (data(1, "kept"), true),
        (data(2, "undone"), false),
        (Batch::commit(1), false),
        (data(1, "undone"), false),
        (Batch::abort(1), false),
        (Batch::abort(2), false),
        (Batch::abort(3), false),
        (data(2, "kept"), true),
        (data(1, "kept"), true),
        (Batch::commit(2), false),
        (Batch::commit(1), false),
    ];
    for start in 0..16 {
        let mut rig = Rig::new(1);
        for (batch, kept) in &log {
            let base = rig.broker.append(APP, 0, batch).start;
            if *kept {
                rig.expect(partition(0), base, batch);
            }
        }
        rig.broker.on_response(|_, response| {
            let Response::Fetch(fetch) = response else { return };
            let partitions = fetch.responses.iter_mut().flat_map(|topic| &mut topic.partitions);
            for aborted in partitions.filter_map(|data| data.aborted_transactions.as_mut()) {
                aborted.sort_by_key(|it| -it.first_offset);
            }
        });
        rig.broker.set_log_start(APP, 0, start);
        rig.forget(0..start);
        rig.catch_up().await.unwrap();
        rig.assert_exact().await;
        assert_eq!(rig.position(0).await, 16);
    }
}

#[tokio::test(start_paused = true)]
async fn a_bounded_run_ends_behind_a_last_marker() {
    let mut rig = Rig::new(1);
    rig.append(0, &Batch::of(values("a", 0..3)).transaction(1));
    rig.broker.append(APP, 0, &Batch::commit(1));
    let progress = rig.catch_up().await.unwrap();
    rig.assert_exact().await;
    assert_eq!((rig.position(0).await, progress.imports[0].lag), (4, 0));
}

#[tokio::test(start_paused = true)]
async fn reading_uncommitted_takes_aborted_and_open_transactions() {
    let mut rig = Rig::new(1);
    rig.import().isolation = Isolation::ReadUncommitted;
    rig.append(0, &Batch::of(["undone"]).transaction(1));
    rig.broker.append(APP, 0, &Batch::abort(1));
    rig.append(0, &Batch::of(["open"]).transaction(2));
    rig.catch_up().await.unwrap();
    rig.assert_exact().await;
}

#[tokio::test(start_paused = true)]
async fn null_and_empty_are_told_apart() {
    let mut rig = Rig::new(1);
    let headers: [(_, Option<&[u8]>); 5] = [
        ("a", Some(b"1")),
        ("a", Some(b"2")),
        ("b", None),
        ("c", Some(b"")),
        ("d", Some(b"\xc3\x28")),
    ];
    let headed = headers.iter().fold(Record::new("x"), |it, (name, value)| it.header(name, *value));
    let tombstone = Record { value: None, ..Record::new("").key("k") };
    let batch = Batch::new([headed, tombstone, Record::new("").key("")]);
    rig.append(0, &batch);
    rig.catch_up().await.unwrap();
    for (log, record) in rig.assert_exact().await.iter().zip(&batch.records) {
        assert_eq!((&log.key, &log.headers), (&record.key, &record.headers));
    }
}

#[tokio::test(start_paused = true)]
async fn a_log_has_the_brokers_time_or_else_the_clocks() {
    let (mut rig, before) = (Rig::new(1), clock::now() - SECOND);
    rig.append(0, &Batch::of(["appended"]).append_time(1_800_000_000_000));
    rig.append(0, &Batch::new([Record::new("timeless").millis(-1)]));
    rig.catch_up().await.unwrap();
    let logs = rig.assert_exact().await;
    assert_eq!(logs[0].time.as_millisecond(), 1_800_000_000_000);
    assert!(logs[1].kafka_time.is_none() && logs[1].time >= before, "{:?}", logs[1]);
}

#[tokio::test(start_paused = true)]
async fn a_batch_larger_than_the_memory_for_fetching_is_imported() {
    let mut rig = Rig::new(1);
    rig.config.memory = Size::mib(16);
    rig.append(0, &Batch::of((0..8).map(|digit| digit.to_string().repeat(MIB))));
    rig.produce(0, "a", 8..10);
    rig.catch_up().await.unwrap();
    rig.assert_exact().await;
}

#[tokio::test(start_paused = true)]
async fn an_impossible_record_count_stops_the_import_after_what_precedes_it() {
    for count in [-1, i32::MAX] {
        let mut rig = Rig::new(1);
        rig.produce(0, "a", 0..10);
        let mut bad = Batch::of(["x"]).encode(10, 0).to_vec();
        bad[57..61].copy_from_slice(&count.to_be_bytes());
        seal(&mut bad);
        rig.broker.append_raw(APP, 0, bad, 11);
        let error = rig.catch_up().await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Damaged);
        assert!(error.to_string().contains(&count.to_string()), "{error}");
        rig.assert_exact().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_that_is_not_kafka_is_named_and_nothing_is_written() {
    let replies: [(&[u8], _); 2] =
        [(b"\x15\x03\x03\0\x02\x02\x50", "TLS"), (b"HTTP/1.1 400 Bad Request\r\n\r\n", "HTTP")];
    for (reply, cause) in replies {
        let rig = Rig::new(1);
        rig.broker.on_request(move |_| Action::Send(reply.into()));
        let error = rig.catch_up().await.unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
        assert_eq!(rig.files.paths("").await, [""; 0]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_stop_at_an_unparsable_message_resumes_exactly_there() {
    let mut rig = Rig::new(1);
    (rig.import().parse.format, rig.import().parse.on_error) = (Format::Json, OnError::Stop);
    rig.append(0, &Batch::of([r#"{"a":1}"#, r#"{"a":"#, r#"{"a":2}"#]));
    for _ in 0..2 {
        let error = rig.catch_up().await.unwrap_err();
        assert!(error.to_string().contains("app/0: stopped before offset 1"), "{error}");
        assert_eq!(rig.position(0).await, 1);
    }
    rig.import().parse.on_error = OnError::Reject;
    rig.forget(1..2);
    rig.catch_up().await.unwrap();
    rig.assert_exact().await;
    assert_eq!(rig.rejects().await[0].bytes.as_deref(), Some(&br#"{"a":"#[..]));
}
