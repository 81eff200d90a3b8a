import com.fasterxml.jackson.core.json.JsonWriteFeature;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.json.JsonMapper;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeSet;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.header.Header;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/** {@code Dump BOOTSTRAP TOPIC...} prints every committed message as a line of JSON. */
public final class Dump {
  private static final ObjectMapper JSON =
      JsonMapper.builder().enable(JsonWriteFeature.ESCAPE_NON_ASCII).build();

  private Dump() {}

  public static void main(String[] args) throws IOException {
    Map<String, Object> config =
        Map.of(
            "bootstrap.servers", args[0],
            "isolation.level", "read_committed",
            "auto.offset.reset", "earliest",
            "allow.auto.create.topics", false,
            "enable.metrics.push", false,
            "fetch.max.wait.ms", 10);
    var bytes = new ByteArrayDeserializer();
    try (var consumer = new KafkaConsumer<>(config, bytes, bytes)) {
      for (String topic : new TreeSet<>(List.of(args).subList(1, args.length))) {
        int partitions = consumer.partitionsFor(topic).size();
        if (partitions == 0) {
          throw new IllegalArgumentException("there is no topic " + topic);
        }
        for (int partition = 0; partition < partitions; partition++) {
          dump(consumer, new TopicPartition(topic, partition));
        }
      }
    }
  }

  private static void dump(KafkaConsumer<byte[], byte[]> consumer, TopicPartition partition)
      throws IOException {
    consumer.assign(List.of(partition));
    long end = consumer.endOffsets(List.of(partition)).get(partition);
    while (consumer.position(partition) < end) {
      var lines = new StringBuilder();
      for (var message : consumer.poll(Duration.ofMillis(50))) {
        lines.append(JSON.writeValueAsString(fields(message))).append('\n');
      }
      System.out.print(lines);
    }
  }

  /** Jackson writes byte arrays as base64. */
  private static Map<String, Object> fields(ConsumerRecord<byte[], byte[]> message) {
    var headers = new ArrayList<List<Object>>();
    for (Header header : message.headers()) {
      headers.add(Arrays.asList(header.key(), header.value()));
    }
    var fields = new LinkedHashMap<String, Object>();
    fields.put("topic", message.topic());
    fields.put("partition", message.partition());
    fields.put("offset", message.offset());
    long timestamp = message.timestamp();
    fields.put("timestamp", timestamp == ConsumerRecord.NO_TIMESTAMP ? null : timestamp);
    fields.put("key", message.key());
    fields.put("value", message.value());
    fields.put("headers", headers);
    return fields;
  }
}
