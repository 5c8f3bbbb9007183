"""Each kind of target, as another program reads and compacts it."""

import json
import shutil
import uuid
from pathlib import Path
from urllib.parse import unquote

import pyarrow
from pyarrow import parquet

from tests.helpers import rows_in
from tests.protocol.model import Row
from tests.servers import PASSWORD

SCHEMA = pyarrow.schema(zip(Row._fields, ["int64", "int64", "string", "int64", "string", "string"], strict=True))


def write_source(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    parquet.write_table(pyarrow.Table.from_pylist([row._asdict() for row in rows], SCHEMA), path)
    return path


def _as_one_file(files, folder):
    readers = [parquet.ParquetFile(file) for file in files]
    has_int96 = any(column.physical_type == "INT96" for reader in readers for column in reader.schema)
    rows = pyarrow.concat_tables([reader.read() for reader in readers], promote_options="default")
    path = folder / f"part-{uuid.uuid4().hex}.parquet"
    parquet.write_table(rows, path, store_schema=False, use_deprecated_int96_timestamps=has_int96)
    return path


class Place:
    is_files = False  # so it has no merge and no atomic commit, and only its files' names tell a batch
    format = credentials = None

    def __init__(self, path, spark):
        self.path, self.spark = path, spark

    @property
    def location(self):
        return {"path": str(self.path), "format": self.format}

    def create(self, query):
        self.spark.sql(query).write.save(self.path.as_uri(), self.format)

    @property
    def name_in_sql(self):
        return f"{self.format}.`{self.path.as_uri()}`"

    def sql(self, statement):
        if hasattr(type(self.spark), "_instantiatedSession") or not statement.startswith("INSERT"):
            return self.spark.sql(statement.replace("$table", self.name_in_sql)).collect()
        schema = self.spark.read.load(self.path.as_uri(), self.format).schema  # Sail has no INSERT by path
        rows = self.spark.sql(f"SELECT * FROM {statement.partition('$table')[2]}").collect()
        return self.spark.createDataFrame(rows, schema).write.save(self.path.as_uri(), self.format, "append")

    def drop(self):
        shutil.rmtree(self.path, ignore_errors=True)

    def confirm(self, rows):
        """Ask a second reader, if there is one whose answer could differ."""


class Folder(Place):
    is_files = True

    def exists(self):
        return bool(self.read())

    def read(self):
        return rows_in(self.path)

    def compact(self):
        files = [f for f in self.path.rglob("*.parquet") if "/." not in f"/{f.relative_to(self.path)}"]
        for folder in {file.parent for file in files}:
            _as_one_file([file for file in files if file.parent == folder], folder)
        for file in files:
            file.unlink()


class CatalogTable(Folder):
    def __init__(self, path, spark):
        self.name = f"{path.name}_{uuid.uuid4().hex}"
        super().__init__(Path(spark.conf.get("spark.sql.warehouse.dir").removeprefix("file:")) / self.name, spark)

    @property
    def location(self):
        return {"table": self.name}

    def compact(self):
        super().compact()
        self.spark.catalog.refreshTable(self.name)

    def confirm(self, rows):
        if rows:
            assert self.spark.table(self.name).count() == len(rows), "the catalog knows every partition"


class Delta(Place):
    format = "delta"

    def _versions(self):
        return sorted(self.path.glob(f"_delta_log/{'[0-9]' * 20}.json"))

    def exists(self):
        return bool(self._versions())

    def version(self):
        return len(self._versions())

    def _files(self):
        files = {}
        for version in self._versions():
            for action in map(json.loads, version.read_text().splitlines()):
                if add := action.get("add"):
                    assert not add.get("deletionVector"), "this reader knows none"
                    files[add["path"]] = add["partitionValues"]
                elif remove := action.get("remove"):
                    files.pop(remove["path"], None)
        return files

    def read(self):
        files = self._files().items()
        return [
            r | values for f, values in files for r in parquet.ParquetFile(self.path / unquote(f)).read().to_pylist()
        ]

    def compact(self):
        if hasattr(type(self.spark), "_instantiatedSession"):  # Sail has no OPTIMIZE, so its commit is written here
            self.spark.sql(f"OPTIMIZE delta.`{self.path.as_uri()}`").collect()
            return
        files, actions = self._files(), [{"commitInfo": {"operation": "OPTIMIZE"}}]
        for values in {json.dumps(values, sort_keys=True): values for values in files.values()}.values():
            old = [file for file in files if files[file] == values]
            new = _as_one_file([self.path / unquote(file) for file in old], self.path)
            facts = {"path": new.name, "partitionValues": values, "size": new.stat().st_size, "modificationTime": 0}
            actions += [{"remove": {"path": file, "dataChange": False, "deletionTimestamp": 0}} for file in old]
            actions.append({"add": facts | {"dataChange": False}})
        version = int(self._versions()[-1].stem) + 1
        (self.path / f"_delta_log/{version:020}.json").write_text("\n".join(map(json.dumps, actions)))


class Iceberg(Place):
    """Only the engine can read it here."""

    format = "iceberg"

    def exists(self):
        return any(self.path.glob("metadata/*.metadata.json"))

    def version(self):
        return len(list(self.path.glob("metadata/*.metadata.json")))

    def _frame(self):
        return self.spark.read.load(self.path.as_uri(), "iceberg")

    def read(self):
        return [row.asDict() for row in self._frame().collect()] if self.exists() else []

    def compact(self):
        frame = self._frame()
        if rows := frame.collect():
            copy = self.spark.createDataFrame(rows, frame.schema).coalesce(1)
            copy.write.format("iceberg").mode("overwrite").save(self.path.as_uri())


class IcebergTable(Place):
    catalog = "lake"

    def __init__(self, path, spark):
        super().__init__(path, spark)
        self.name = f"sales.{path.name}_{uuid.uuid4().hex}"

    @property
    def name_in_sql(self):
        return f"{self.catalog}.{self.name}"

    @property
    def location(self):
        return {"table": self.name_in_sql}

    def exists(self):
        return self.spark.catalog.tableExists(self.name_in_sql)

    def version(self):
        return len(self.sql("SELECT * FROM $table.snapshots"))

    def read(self):
        return [row.asDict() for row in self.sql("SELECT * FROM $table")] if self.exists() else []

    def create(self, query):
        self.spark.sql(query).writeTo(self.name_in_sql).create()

    def drop(self):
        self.sql("DROP TABLE IF EXISTS $table PURGE")

    def compact(self):
        arguments = f"table => '{self.name}', options => map('rewrite-all', 'true')"
        self.sql(f"CALL {self.catalog}.system.rewrite_data_files({arguments})")


def postgresql(port, psql):
    class PostgreSQL(Place):
        credentials = {
            "db": {"url": f"jdbc:postgresql://127.0.0.1:{port}/postgres", "user": "dq", "password": PASSWORD}
        }

        def __init__(self, path, spark):
            super().__init__(path, spark)
            self.name = f"{path.name}_{uuid.uuid4().hex}"

        @property
        def location(self):
            return {"jdbc": {"conn_id": "db", "table": self.name}}

        def sql(self, statement):
            return psql(statement.replace("$table", self.name))

        def version(self):
            return psql(f"SELECT array_agg(xmin::text ORDER BY xmin::text) FROM {self.name}")

        def exists(self):
            return psql(f"SELECT to_regclass('{self.name}') IS NOT NULL") == ["t"]

        def read(self):
            return list(map(json.loads, psql(f"SELECT to_json(t) FROM {self.name} t"))) if self.exists() else []

        def create(self, query):
            psql(f"CREATE TABLE {self.name} AS {query}")

        def drop(self):
            psql(f"DROP TABLE IF EXISTS {self.name}")

        def compact(self):
            psql(f"VACUUM FULL {self.name}")

    return PostgreSQL
