import org.apache.spark.sql.SparkSession;

/** Runs each argument as SQL on Delta tables, and prints its rows as one line of JSON. */
public final class SparkQuery {
  private SparkQuery() {}

  public static void main(String[] queries) {
    SparkSession spark =
        SparkSession.builder()
            .master("local[2]")
            .config("spark.ui.enabled", "false")
            .config("spark.sql.shuffle.partitions", "2")
            .config("spark.databricks.delta.snapshotPartitions", "2")
            .config("spark.sql.extensions", "io.delta.sql.DeltaSparkSessionExtension")
            .config(
                "spark.sql.catalog.spark_catalog",
                "org.apache.spark.sql.delta.catalog.DeltaCatalog")
            .getOrCreate();
    for (String query : queries) {
      System.out.println(spark.sql(query).toJSON().collectAsList());
    }
    spark.stop();
  }
}
