"""`polars_read.py STORE raw|json [NAME:TYPE ...]` prints what `kimport read` would, with Polars.

The fields are those of JSON logs; without any, the logs are text.
"""

import sys

import polars as pl

_TYPES = {"string": pl.String, "long": pl.Int64}


def main(store: str, output: str, *fields: str) -> None:
    logs = pl.scan_delta(store)
    pairs = (field.split(":") for field in fields)
    columns = [pl.col(name).cast(_TYPES[kind]) for name, kind in pairs]
    if output == "json":
        origin = ("import", "topic", "partition", "offset")
        logs.with_row_index("cursor").select(
            pl.col("_time").alias("time"),
            pl.col("_shard").alias("shard"),
            "cursor",
            *(pl.col(f"_{name}").alias(name) for name in origin),
            # These stores have no keys or headers, and Polars cannot write bytes as JSON.
            key=pl.lit(None),
            headers=pl.lit([], pl.List(pl.String)),
            log=pl.struct(columns) if columns else pl.col("content"),
        ).sink_ndjson(sys.stdout.buffer)
    elif columns:
        logs.select(columns).sink_ndjson(sys.stdout.buffer)
    else:
        lines = logs.select("content")
        lines.sink_csv(sys.stdout.buffer, include_header=False, quote_style="never")


if __name__ == "__main__":
    main(*sys.argv[1:])
