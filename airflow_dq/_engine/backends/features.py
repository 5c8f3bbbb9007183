"""What some engines can do and others cannot."""

from __future__ import annotations

from enum import Enum


class Feature(Enum):
    """Each value completes the sentence "This engine lacks ..."."""

    ORC = "ORC"
    JDBC = "JDBC"
    AVRO_WRITER = "a writer for Avro"
    PERSISTENT_CATALOG = "a catalog that outlives the task, so a target must be a path"
    PARTITIONS_OF_SELECTED_FILES = "partition columns when only some files of a folder are read"
    FILES_BY_TIME = "a way to choose files by their time"
    READER_SETTINGS = "the settings of Apache Spark's readers"
    SETTINGS = "Spark's settings"
    CHANGE_FEED = "Delta's change feed"
    SNAPSHOT_OPTIONS = "Iceberg's options for a range of snapshots, or for a time in milliseconds"
    INT96_TIMESTAMPS = "INT96 timestamps in Parquet"

    OTHER_ENCODINGS = "encodings other than UTF-8"
    CSV_LEADING_SPACES = "the CSV option ignoreLeadingWhiteSpace"
    JSON_READER_OPTIONS = "the JSON options multiLine, encoding and proofread"
    IRREGULAR_JSON = "JSON with records in an array, or with a field of mixed shapes"
    UNREAD_FIELDS = "a way to tell which fields from_json and from_csv could not read, which a repair must count"
    ARROW_TYPES_BY_SCHEMA = "a way to read pandas' categories or durations from only some files of a partitioned folder"

    CONFLICT_OF_CREATORS = "a conflict between two writes that create one table"
    STAGINGS = "Iceberg's branches and Delta's shallow clones, which audit_gate needs"
    DELTA_TRANSACTIONS = "Delta's txnAppId"
    DESCRIBE_DETAIL = "DESCRIBE DETAIL"
    DROP_CONSTRAINT = "DROP CONSTRAINT"
    ROWS_OF_COMMITS = "a way to read only the rows that some commits added"
    DELTA_ADD_COLUMNS = "a way to add columns to a Delta table with a NOT NULL or CHECK constraint"
    ANY_DELTA_COLUMN_NAME = "Delta columns with a space or punctuation in their names, without column mapping"
    ANY_DELTA_PARTITION_VALUE = "a way to partition a Delta table by binary values or by negative decimals"
    UNESCAPED_DELTA_FOLDERS = (
        "a safe way to change a Delta table once Apache Spark has written a partition whose value holds a space "
        "or a letter outside ASCII"
    )
    ICEBERG_FOLDER_OF_CATALOG = "a way to read an Iceberg table of a catalog by its folder"
