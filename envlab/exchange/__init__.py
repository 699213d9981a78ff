"""Files in and out: upstream EnvHarness's formats, stack files, JSONL and Parquet."""
