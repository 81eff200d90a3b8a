//! The least that an importer with zstd output must do: check each batch's CRC, decompress it, and
//! compress its values. It works on a broker's segment files, and times itself once they are in
//! memory. Only uncompressed and lz4 batches of format v2 are understood.

use std::io::Read;

use anyhow::{Context, Result, bail, ensure};
use crc_fast::{CrcAlgorithm, checksum};
use lz4_flex::frame::FrameDecoder;
use pico_args::Arguments;
use rustix::time::{ClockId, clock_gettime};
use zstd::bulk::Compressor;

const PAGE_BYTES: usize = 1 << 20;

// Where a batch's fields start.
const LENGTH: usize = 8;
const CRC: usize = 17;
const ATTRIBUTES: usize = 21;
const RECORDS: usize = 61;

#[derive(Default)]
struct Totals {
    batches: usize,
    rows: usize,
    stored: usize,
}

pub(crate) fn run(args: Arguments) -> Result<()> {
    let segments = args.finish().into_iter().map(std::fs::read).collect::<Result<Vec<_>, _>>()?;
    let start = cpu_seconds();
    let totals = crate::on_every_core(|core, cores| {
        let mut worker = Worker::new()?;
        for segment in segments.iter().skip(core).step_by(cores) {
            worker.segment(segment)?;
        }
        worker.compress_page()?;
        Ok(worker.totals)
    })?;
    let cpu = cpu_seconds() - start;
    let sum = |field: fn(&Totals) -> usize| totals.iter().map(field).sum::<usize>();
    let (batches, rows, stored) = (sum(|t| t.batches), sum(|t| t.rows), sum(|t| t.stored));
    println!(r#"{{"cpu":{cpu},"batches":{batches},"rows":{rows},"stored":{stored}}}"#);
    Ok(())
}

fn cpu_seconds() -> f64 {
    let time = clock_gettime(ClockId::ProcessCPUTime);
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}

struct Worker {
    zstd: Compressor<'static>,
    page: Vec<u8>,
    compressed: Vec<u8>,
    totals: Totals,
}

impl Worker {
    fn new() -> Result<Self> {
        let (page, compressed) = (Vec::new(), Vec::new());
        Ok(Self { zstd: Compressor::new(1)?, page, compressed, totals: Totals::default() })
    }

    fn segment(&mut self, mut rest: &[u8]) -> Result<()> {
        // One decoder for all the frames keeps its buffers.
        let mut lz4 = FrameDecoder::new(&rest[..0]);
        let mut scratch = Vec::new();
        while !rest.is_empty() {
            let length = LENGTH + 4 + u32_at(rest, LENGTH)? as usize;
            let batch = rest.split_off(..length).context("a segment ends inside a batch")?;
            let crc = checksum(CrcAlgorithm::Crc32Iscsi, &batch[ATTRIBUTES..]);
            ensure!(crc == u64::from(u32_at(batch, CRC)?), "a batch fails its CRC");
            match batch[ATTRIBUTES + 1] & 7 {
                0 => self.records(&batch[RECORDS..])?,
                3 => {
                    *lz4.get_mut() = &batch[RECORDS..];
                    scratch.clear();
                    lz4.read_to_end(&mut scratch)?;
                    self.records(&scratch)?;
                }
                codec => bail!("the floor does not read codec {codec}"),
            }
            self.totals.batches += 1;
        }
        Ok(())
    }

    fn records(&mut self, mut rest: &[u8]) -> Result<()> {
        while !rest.is_empty() {
            // Attributes, timestamp delta and offset delta come before the key.
            let mut record = &sized(&mut rest)?[1..];
            varint(&mut record)?;
            varint(&mut record)?;
            sized(&mut record)?;
            self.page.extend_from_slice(sized(&mut record)?);
            self.totals.rows += 1;
            if self.page.len() >= PAGE_BYTES {
                self.compress_page()?;
            }
        }
        Ok(())
    }

    fn compress_page(&mut self) -> Result<()> {
        self.compressed.clear();
        self.compressed.reserve(zstd::zstd_safe::compress_bound(self.page.len()));
        self.totals.stored += self.zstd.compress_to_buffer(&self.page, &mut self.compressed)?;
        self.page.clear();
        Ok(())
    }
}

fn u32_at(bytes: &[u8], at: usize) -> Result<u32> {
    Ok(u32::from_be_bytes(bytes.get(at..at + 4).context("a header is cut short")?.try_into()?))
}

/// Takes bytes that follow their length. Null is taken as empty.
fn sized<'a>(rest: &mut &'a [u8]) -> Result<&'a [u8]> {
    let length = varint(rest)?.max(0) as usize;
    rest.split_off(..length).context("a record is cut short")
}

fn varint(rest: &mut &[u8]) -> Result<i64> {
    let mut zigzag = 0;
    for shift in (0..64).step_by(7) {
        let byte = *rest.split_off_first().context("a number is cut short")?;
        zigzag |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            break;
        }
    }
    Ok((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
}
