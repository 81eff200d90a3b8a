//! Fills a topic with generated messages, and prints what it wrote as JSON.

use std::time::Duration;

use anyhow::Result;
use pico_args::Arguments;
use rdkafka::ClientConfig;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

use crate::generate::{Generator, Kind};

pub(crate) fn run(mut args: Arguments) -> Result<()> {
    let topic: String = args.value_from_str("--topic")?;
    let partitions: usize = args.value_from_str("--partitions")?;
    let batch: usize = args.value_from_str("--batch")?;
    let keys: u32 = args.value_from_str("--keys")?;
    let max_bytes: usize = args.value_from_str("--bytes")?;
    let max_messages: usize = args.value_from_str("--messages")?;
    let kind = args.value_from_str("--kind")?;
    let encoding = if matches!(kind, Kind::Gbk) { encoding_rs::GBK } else { encoding_rs::UTF_8 };
    let mut generator = Generator::new(kind);
    let producer: BaseProducer = ClientConfig::new()
        .set("bootstrap.servers", args.value_from_str::<_, String>("--brokers")?)
        .set("compression.type", args.value_from_str::<_, String>("--codec")?)
        .set("enable.idempotence", "true")
        .set("partitioner", "murmur2")
        .set("batch.size", batch.to_string())
        .set("batch.num.messages", "1000000")
        // Time to fill a batch for every partition, and no more: the final flush waits it out.
        .set("linger.ms", (500 + 5 * partitions).to_string())
        .set("message.max.bytes", "16000000")
        .set("queue.buffering.max.messages", "0")
        .set(
            "queue.buffering.max.kbytes",
            ((2 * partitions * batch + (16 << 20)) >> 10).to_string(),
        )
        .set("delivery.report.only.error", "true")
        .create()?;

    let mut rng = fastrand::Rng::with_seed(2);
    let (mut text, mut messages, mut bytes) = (String::new(), 0, 0);
    while bytes < max_bytes && messages < max_messages {
        let timestamp = generator.next(&mut text)?;
        let (value, ..) = encoding.encode(&text);
        let record = BaseRecord::to(&topic).payload(&*value).timestamp(timestamp);
        if keys == 0 {
            // Like Kafka's own clients, stay with a partition for about a batch.
            send(&producer, record.partition((bytes / batch % partitions) as i32))?;
        } else {
            let key = format!("customer-{}", rng.u32(..keys));
            send(&producer, record.key(&key).headers(headers(&mut rng)))?;
        }
        messages += 1;
        bytes += value.len();
    }
    // The caller compares this count with the broker's offsets, which shows any failed delivery.
    producer.flush(Duration::from_secs(600))?;
    println!(r#"{{"messages":{messages},"bytes":{bytes}}}"#);
    Ok(())
}

fn headers(rng: &mut fastrand::Rng) -> OwnedHeaders {
    OwnedHeaders::new()
        .insert(Header { key: "content-type", value: Some("text/plain") })
        .insert(Header { key: "host", value: Some(&format!("web-{}", rng.u8(..50))) })
}

fn send(producer: &BaseProducer, mut record: BaseRecord<String, [u8]>) -> Result<()> {
    loop {
        match producer.send(record) {
            Ok(()) => return Ok(()),
            Err((KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull), refused)) => {
                record = refused;
                producer.poll(Duration::from_millis(5));
            }
            Err((error, _)) => return Err(error.into()),
        }
    }
}
