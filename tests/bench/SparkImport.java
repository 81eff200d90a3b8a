import static org.apache.spark.sql.functions.col;
import static org.apache.spark.sql.functions.from_json;

import java.util.concurrent.TimeoutException;
import org.apache.spark.sql.Column;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.streaming.StreamingQueryException;
import org.apache.spark.sql.streaming.Trigger;
import org.apache.spark.sql.types.StructType;

/**
 * {@code SparkImport BROKERS TOPIC TABLE [NAME:TYPE ...]} drains a topic into a Delta table. The
 * fields are those of JSON messages; without any, the messages are text.
 */
public final class SparkImport {
  private SparkImport() {}

  public static void main(String[] args) throws StreamingQueryException, TimeoutException {
    var schema = new StructType();
    for (int i = 3; i < args.length; i++) {
      String[] field = args[i].split(":");
      schema = schema.add(field[0], field[1]);
    }
    Column text = col("value").cast("string");
    Column log = schema.isEmpty() ? text : from_json(text, schema);
    session()
        .readStream()
        .format("kafka")
        .option("kafka.bootstrap.servers", args[0])
        .option("subscribe", args[1])
        .option("startingOffsets", "earliest")
        .option("kafka.max.poll.records", 10_000)
        .option("kafka.max.partition.fetch.bytes", 8 << 20)
        .option("kafka.receive.buffer.bytes", -1)
        .load()
        .withColumn("content", log)
        .select(
            col("partition").as("_kafka_partition"),
            col("offset").as("_offset"),
            col("timestamp").as("_kafka_time"),
            col(schema.isEmpty() ? "content" : "content.*"))
        .writeStream()
        .format("delta")
        .option("checkpointLocation", args[2] + "-checkpoint")
        .trigger(Trigger.AvailableNow())
        .start(args[2])
        .awaitTermination();
    System.exit(0);
  }

  private static SparkSession session() {
    int cores = Runtime.getRuntime().availableProcessors();
    return SparkSession.builder()
        .master("local[*]")
        .config("spark.ui.enabled", false)
        .config("spark.driver.host", "127.0.0.1")
        .config("spark.driver.bindAddress", "127.0.0.1")
        .config("spark.sql.extensions", "io.delta.sql.DeltaSparkSessionExtension")
        .config("spark.sql.catalog.spark_catalog", "org.apache.spark.sql.delta.catalog.DeltaCatalog")
        .config("spark.sql.shuffle.partitions", cores)
        .config("spark.databricks.delta.snapshotPartitions", cores)
        .config("spark.sql.parquet.compression.codec", "zstd")
        .config("spark.hadoop.parquet.compression.codec.zstd.level", 1)
        .getOrCreate();
  }
}
