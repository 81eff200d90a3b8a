//! Writes record batches of any format, codec and transaction.

use std::io::Write;

use bytes::{BufMut, Bytes};
use lz4_flex::frame::{BlockMode, BlockSize, FrameEncoder, FrameInfo};

use crate::model::Offset;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Codec {
    #[default]
    None,
    Gzip,
    Snappy,
    Xerial,
    Lz4,
    /// With blocks that refer to earlier ones, and every optional field.
    Lz4Linked,
    Zstd,
    /// Without a stated size, as Java writes it.
    ZstdStream,
}

impl Codec {
    pub(crate) const ALL: [Self; 8] = [
        Self::None,
        Self::Gzip,
        Self::Snappy,
        Self::Xerial,
        Self::Lz4,
        Self::Lz4Linked,
        Self::Zstd,
        Self::ZstdStream,
    ];

    pub(crate) fn code(self) -> u8 {
        match self {
            Self::None => 0,
            Self::Gzip => 1,
            Self::Snappy | Self::Xerial => 2,
            Self::Lz4 | Self::Lz4Linked => 3,
            Self::Zstd | Self::ZstdStream => 4,
        }
    }

    pub(crate) fn compress(self, data: &[u8]) -> Vec<u8> {
        let lz4 = |info: FrameInfo| {
            let mut encoder =
                FrameEncoder::with_frame_info(info.block_size(BlockSize::Max64KB), Vec::new());
            encoder.write_all(data).unwrap();
            encoder.finish().unwrap()
        };
        match self {
            Self::None => data.to_vec(),
            Self::Gzip => {
                let mut encoder =
                    flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
                encoder.write_all(data).unwrap();
                encoder.finish().unwrap()
            }
            Self::Snappy => snap::raw::Encoder::new().compress_vec(data).unwrap(),
            Self::Xerial => {
                let mut out = b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01".to_vec();
                for block in data.chunks(32 << 10) {
                    put_legacy(&mut out, Some(&Self::Snappy.compress(block)));
                }
                out
            }
            Self::Lz4 => lz4(FrameInfo::new()),
            Self::Lz4Linked => lz4(FrameInfo::new()
                .block_mode(BlockMode::Linked)
                .block_checksums(true)
                .content_checksum(true)
                .content_size(Some(data.len() as u64))),
            Self::Zstd => zstd::bulk::compress(data, 1).unwrap(),
            Self::ZstdStream => zstd::encode_all(data, 1).unwrap(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Record {
    /// From the batch's base offset.
    pub delta: i32,
    pub millis: i64,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: Vec<(Vec<u8>, Option<Vec<u8>>)>,
}

impl Record {
    pub(crate) const MILLIS: i64 = 1_700_000_000_000;

    pub(crate) fn new(value: impl AsRef<[u8]>) -> Self {
        Self { millis: Self::MILLIS, value: Some(value.as_ref().to_vec()), ..Self::default() }
    }

    pub(crate) fn key(self, key: impl AsRef<[u8]>) -> Self {
        Self { key: Some(key.as_ref().to_vec()), ..self }
    }

    pub(crate) fn millis(self, millis: i64) -> Self {
        Self { millis, ..self }
    }

    pub(crate) fn header(mut self, name: &str, value: Option<&[u8]>) -> Self {
        self.headers.push((name.into(), value.map(<[u8]>::to_vec)));
        self
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Batch {
    pub records: Vec<Record>,
    /// How many offsets it covers.
    pub offsets: i32,
    pub magic: u8,
    pub codec: Codec,
    pub append_time: Option<i64>,
    /// The producer, if it is part of a transaction.
    pub producer: Option<i64>,
    pub control: bool,
}

impl Batch {
    /// Records with these values.
    pub(crate) fn of(values: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        Self::new(values.into_iter().map(Record::new))
    }

    /// These records at consecutive offsets.
    pub(crate) fn new(records: impl IntoIterator<Item = Record>) -> Self {
        let records: Vec<_> = records
            .into_iter()
            .zip(0..)
            .map(|(record, delta)| Record { delta, ..record })
            .collect();
        let offsets = records.len() as i32;
        Self {
            records,
            offsets,
            magic: 2,
            codec: Codec::None,
            append_time: None,
            producer: None,
            control: false,
        }
    }

    pub(crate) fn commit(producer: i64) -> Self {
        Self::marker(producer, 1)
    }

    pub(crate) fn abort(producer: i64) -> Self {
        Self::marker(producer, 0)
    }

    fn marker(producer: i64, kind: u8) -> Self {
        Self {
            control: true,
            ..Self::new([Record::new([0; 6]).key([0, 0, 0, kind])]).transaction(producer)
        }
    }

    pub(crate) fn codec(self, codec: Codec) -> Self {
        Self { codec, ..self }
    }

    pub(crate) fn magic(self, magic: u8) -> Self {
        Self { magic, ..self }
    }

    pub(crate) fn transaction(self, producer: i64) -> Self {
        Self { producer: Some(producer), ..self }
    }

    pub(crate) fn append_time(self, millis: i64) -> Self {
        Self { append_time: Some(millis), ..self }
    }

    /// Keeps only the records at these distances from the base offset.
    pub(crate) fn compacted(mut self, kept: &[i32]) -> Self {
        self.records.retain(|record| kept.contains(&record.delta));
        self
    }

    /// The bytes in a log. In the old formats and without a codec, they are one message a record.
    pub(crate) fn encode(&self, base: Offset, epoch: i32) -> Bytes {
        self.encode_with(base, epoch, |plain| self.codec.compress(plain))
    }

    /// The same, with the records compressed, or spoilt, by `compress`.
    pub(crate) fn encode_with(
        &self,
        base: Offset,
        epoch: i32,
        compress: impl Fn(&[u8]) -> Vec<u8>,
    ) -> Bytes {
        if self.magic < 2 {
            return self.encode_legacy(base, compress).into();
        }
        let first_time = self.records.first().map_or(-1, |record| record.millis);
        let mut plain = Vec::new();
        for record in &self.records {
            let mut body = vec![0];
            put_varint(&mut body, record.millis.wrapping_sub(first_time));
            put_varint(&mut body, record.delta.into());
            put_nullable(&mut body, record.key.as_deref());
            put_nullable(&mut body, record.value.as_deref());
            put_varint(&mut body, record.headers.len() as i64);
            for (name, value) in &record.headers {
                put_nullable(&mut body, Some(name));
                put_nullable(&mut body, value.as_deref());
            }
            put_nullable(&mut plain, Some(&body));
        }
        let mut out = Vec::new();
        out.put_i64(base);
        out.put_i32(0);
        out.put_i32(epoch);
        out.put_slice(&[2, 0, 0, 0, 0, 0, self.attributes()]);
        out.put_i32(self.offsets - 1);
        out.put_i64(first_time);
        out.put_i64(self.max_time());
        out.put_i64(self.producer.unwrap_or(-1));
        out.put_bytes(if self.producer.is_some() { 0 } else { 0xff }, 6);
        out.put_i32(self.records.len() as i32);
        out.extend(compress(&plain));
        seal(&mut out);
        out.into()
    }

    fn attributes(&self) -> u8 {
        self.codec.code()
            | u8::from(self.append_time.is_some()) << 3
            | u8::from(self.producer.is_some()) << 4
            | u8::from(self.control) << 5
    }

    fn max_time(&self) -> i64 {
        self.append_time.or(self.records.iter().map(|record| record.millis).max()).unwrap_or(-1)
    }

    fn encode_legacy(&self, base: Offset, compress: impl Fn(&[u8]) -> Vec<u8>) -> Vec<u8> {
        let wrapped = self.codec != Codec::None;
        let inner_base = if wrapped && self.magic == 1 { 0 } else { base };
        let mut plain = Vec::new();
        for record in &self.records {
            let (attributes, millis) = match self.append_time {
                Some(millis) if !wrapped => (self.attributes(), millis),
                _ => (0, record.millis),
            };
            plain.extend(self.message(
                inner_base + i64::from(record.delta),
                attributes,
                millis,
                record,
            ));
        }
        if !wrapped {
            return plain;
        }
        let last = base + i64::from(self.records.last().unwrap().delta);
        self.message(last, self.attributes(), self.max_time(), &Record::new(compress(&plain)))
    }

    fn message(&self, offset: Offset, attributes: u8, millis: i64, record: &Record) -> Vec<u8> {
        let mut out = Vec::new();
        out.put_i64(offset);
        out.put_bytes(0, 8);
        out.put_slice(&[self.magic, attributes]);
        if self.magic == 1 {
            out.put_i64(millis);
        }
        put_legacy(&mut out, record.key.as_deref());
        put_legacy(&mut out, record.value.as_deref());
        seal(&mut out);
        out
    }
}

/// Sets the length and the checksum of one batch, as after editing it.
pub(crate) fn seal(batch: &mut [u8]) {
    let length = batch.len() as u32 - 12;
    batch[8..12].copy_from_slice(&length.to_be_bytes());
    let (at, crc) = match batch[16] {
        2 => (17, crc_fast::crc32_iscsi(&batch[21..])),
        _ => (12, crc_fast::crc32_iso_hdlc(&batch[16..])),
    };
    batch[at..at + 4].copy_from_slice(&crc.to_be_bytes());
}

fn put_varint(out: &mut Vec<u8>, value: i64) {
    let mut zigzag = (value << 1 ^ value >> 63) as u64;
    while zigzag >= 0x80 {
        out.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    out.push(zigzag as u8);
}

fn put_nullable(out: &mut Vec<u8>, bytes: Option<&[u8]>) {
    put_varint(out, bytes.map_or(-1, |bytes| bytes.len() as i64));
    out.extend_from_slice(bytes.unwrap_or_default());
}

fn put_legacy(out: &mut Vec<u8>, bytes: Option<&[u8]>) {
    out.put_i32(bytes.map_or(-1, |bytes| bytes.len() as i32));
    out.extend_from_slice(bytes.unwrap_or_default());
}
