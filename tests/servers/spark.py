"""Spark with Delta Lake, in local mode."""

from pathlib import Path

from .java import compiled, jars
from .process import HOST

_ARTIFACTS = (
    "org.apache.spark:spark-sql_2.13:4.2.0",
    "org.apache.spark:spark-sql-kafka-0-10_2.13:4.2.0",
    "io.delta:delta-spark_4.2_2.13:4.4.1",
)
# Those of spark-submit's openings that these jobs need.
_OPENS = (
    "java.lang",
    "java.lang.invoke",
    "java.net",
    "java.nio",
    "java.util",
    "sun.nio.ch",
    "sun.util.calendar",
)


def spark_command(java: list[str], source: Path) -> list[str]:
    """Extends a `java` command to run the Spark job in `source`."""
    class_path = compiled(source, jars("spark", _ARTIFACTS))
    opens = [f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in _OPENS]
    return ["env", f"SPARK_LOCAL_IP={HOST}", *java, *opens, "-cp", class_path, source.stem]
