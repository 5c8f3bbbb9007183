"""A team's own Spark job, which knows nothing of the gate: merge_planes.py TABLE [CSV].

Without a file it only creates the table.
"""

import sys

from pyspark.sql import SparkSession

COLUMNS = "tailnum STRING, year INT"
table, *files = sys.argv[1:]
spark = SparkSession.builder.getOrCreate()
if files:
    spark.read.csv(files, COLUMNS, header=True, nullValue="NA").createTempView("news")
    spark.sql(
        f"MERGE INTO {table} AS planes USING news ON planes.tailnum = news.tailnum "
        "WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"
    )
else:
    spark.sql(f"CREATE TABLE IF NOT EXISTS {table} ({COLUMNS}) USING delta")
