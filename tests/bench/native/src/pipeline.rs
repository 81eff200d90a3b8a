//! What a good engineer would write by hand: a librdkafka consumer for each core, arrow-json and
//! `ArrowWriter`. It commits nothing, checks no CRC, and syncs each file once, at the end.

use std::collections::HashSet;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use arrow_array::builder::{
    ArrayBuilder, Int32Builder, Int64Builder, StringBuilder, TimestampMillisecondBuilder,
};
use arrow_array::{ArrayRef, RecordBatch};
use arrow_json::reader::{Decoder, ReaderBuilder};
use arrow_schema::{DataType, Field, Schema, SchemaRef, TimeUnit};
use parquet::arrow::ArrowWriter;
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use pico_args::Arguments;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::BorrowedMessage;
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

const BATCH_ROWS: usize = 4096;
/// Columns whose values rarely repeat, where a dictionary and statistics only cost time.
const UNIQUE: [&str; 5] = ["content", "trace_id", "client_ip", "path", "message"];

pub(crate) fn run(mut args: Arguments) -> Result<()> {
    let brokers: String = args.value_from_str("--brokers")?;
    let topic: String = args.value_from_str("--topic")?;
    let partitions: i32 = args.value_from_str("--partitions")?;
    let out: PathBuf = args.value_from_str("--out")?;
    let json_fields = args.values_from_fn("--field", field)?;
    std::fs::create_dir_all(&out)?;
    crate::on_every_core(|core, cores| {
        let mine: HashSet<i32> = (0..partitions).skip(core).step_by(cores).collect();
        let consumer = assigned_consumer(&brokers, &topic, &mine)?;
        drain(&consumer, mine, Rows::new(&json_fields)?, &out.join(format!("{core}.parquet")))?;
        // Closing would only wait for the client's threads, and the process is about to end.
        std::mem::forget(consumer);
        Ok(())
    })?;
    Ok(())
}

/// Reads `name:string` or `name:long`.
fn field(text: &str) -> Result<Field> {
    let (name, kind) = text.split_once(':').context("expected NAME:TYPE")?;
    Ok(Field::new(name, if kind == "long" { DataType::Int64 } else { DataType::Utf8 }, true))
}

fn assigned_consumer(brokers: &str, topic: &str, mine: &HashSet<i32>) -> Result<BaseConsumer> {
    let consumer: BaseConsumer = ClientConfig::new()
        .set("bootstrap.servers", brokers)
        .set("group.id", "bench-librdkafka")
        .set("enable.auto.commit", "false")
        .set("enable.auto.offset.store", "false")
        .set("enable.partition.eof", "true")
        // By default a full queue pauses fetching for a second, and the consumer starves.
        .set("fetch.queue.backoff.ms", "1")
        .set("fetch.wait.max.ms", "10")
        .create()?;
    let mut assignment = TopicPartitionList::new();
    for &partition in mine {
        assignment.add_partition_offset(topic, partition, Offset::Offset(0))?;
    }
    consumer.assign(&assignment)?;
    Ok(consumer)
}

fn drain(
    consumer: &BaseConsumer,
    mut unfinished: HashSet<i32>,
    mut rows: Rows,
    path: &Path,
) -> Result<()> {
    let file = File::create(path)?;
    let mut writer = ArrowWriter::try_new(file, rows.schema.clone(), Some(properties()?))?;
    while !unfinished.is_empty() {
        match consumer.poll(Duration::from_millis(100)) {
            Some(Ok(message)) => rows.push(&message)?,
            Some(Err(KafkaError::PartitionEOF(partition))) => _ = unfinished.remove(&partition),
            Some(Err(error)) => return Err(error.into()),
            None => {}
        }
        let count = rows.offset.len();
        if count == BATCH_ROWS || (unfinished.is_empty() && count > 0) {
            writer.write(&rows.take()?)?;
        }
    }
    Ok(writer.into_inner()?.sync_all()?)
}

fn properties() -> Result<WriterProperties> {
    let mut builder =
        WriterProperties::builder().set_compression(Compression::ZSTD(ZstdLevel::try_new(1)?));
    for name in UNIQUE {
        builder = builder
            .set_column_dictionary_enabled(name.into(), false)
            .set_column_statistics_enabled(name.into(), EnabledStatistics::None);
    }
    for name in ["_offset", "_kafka_time"] {
        builder = builder
            .set_column_dictionary_enabled(name.into(), false)
            .set_column_encoding(name.into(), Encoding::DELTA_BINARY_PACKED);
    }
    Ok(builder.build())
}

enum Values {
    Text(StringBuilder),
    Json(Decoder),
}

struct Rows {
    schema: SchemaRef,
    partition: Int32Builder,
    offset: Int64Builder,
    time: TimestampMillisecondBuilder,
    values: Values,
}

impl Rows {
    /// Messages are text if there are no JSON fields.
    fn new(json_fields: &[Field]) -> Result<Self> {
        let mut fields = vec![
            Field::new("_kafka_partition", DataType::Int32, false),
            Field::new("_offset", DataType::Int64, false),
            Field::new("_kafka_time", DataType::Timestamp(TimeUnit::Millisecond, None), true),
        ];
        let values = if json_fields.is_empty() {
            fields.push(Field::new("content", DataType::Utf8, true));
            Values::Text(StringBuilder::new())
        } else {
            fields.extend_from_slice(json_fields);
            let reader = ReaderBuilder::new(Arc::new(Schema::new(json_fields.to_vec())));
            Values::Json(reader.with_batch_size(BATCH_ROWS).build_decoder()?)
        };
        Ok(Self {
            schema: Arc::new(Schema::new(fields)),
            partition: Int32Builder::new(),
            offset: Int64Builder::new(),
            time: TimestampMillisecondBuilder::new(),
            values,
        })
    }

    fn push(&mut self, message: &BorrowedMessage) -> Result<()> {
        self.partition.append_value(message.partition());
        self.offset.append_value(message.offset());
        self.time.append_option(message.timestamp().to_millis());
        match &mut self.values {
            Values::Text(content) => {
                content.append_option(message.payload_view::<str>().transpose()?)
            }
            Values::Json(decoder) => _ = decoder.decode(message.payload().context("no value")?)?,
        }
        Ok(())
    }

    fn take(&mut self) -> Result<RecordBatch> {
        let mut columns: Vec<ArrayRef> = vec![
            Arc::new(self.partition.finish()),
            Arc::new(self.offset.finish()),
            Arc::new(self.time.finish()),
        ];
        match &mut self.values {
            Values::Text(content) => {
                let next =
                    StringBuilder::with_capacity(BATCH_ROWS, content.values_slice().len() * 9 / 8);
                columns.push(Arc::new(std::mem::replace(content, next).finish()));
            }
            Values::Json(decoder) => {
                columns.extend_from_slice(decoder.flush()?.context("no JSON object")?.columns());
            }
        }
        Ok(RecordBatch::try_new(self.schema.clone(), columns)?)
    }
}
