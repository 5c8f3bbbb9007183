"""The metadata files of an Iceberg table that no catalog keeps."""

from __future__ import annotations

import gzip
import json
import re
from typing import Any

from airflow_dq._core.errors import JobError
from airflow_dq._storage.fs.stores import Store
from airflow_dq._storage.write.partitions import PartitionField

_METADATA_FILE = re.compile(r"v?(\d+)(-[\w-]+)?(\.gz)?\.metadata\.json(\.gz)?")
_GZIP = b"\x1f\x8b"
_TRANSFORMS = {"identity": None, "year": "years", "month": "months", "day": "days", "hour": "hours"}


def parse(file: bytes) -> dict[str, Any]:
    return dict(json.loads(gzip.decompress(file) if file.startswith(_GZIP) else file))


class IcebergMetadata:
    """The newest version."""

    def __init__(self, store: Store, table: str) -> None:
        folder = f"{table}/metadata"
        names = filter(None, map(_METADATA_FILE.fullmatch, store.names(folder)))
        files = [(int(found[1]), found[0]) for found in names]
        if not files:
            raise JobError(f"{folder} holds no version of the table. Check that the table is complete and readable.")
        with store.open(f"{folder}/{max(files)[1]}") as file:
            self.content = parse(file.read())

    def _current(self, part: str, id_name: str, current_id_name: str) -> dict[str, Any]:
        """The metadata lists every schema, partitioning and snapshot that the table has had."""
        current_id = self.content.get(current_id_name)
        return next((entry for entry in self.content.get(part) or [] if entry[id_name] == current_id), {})

    @property
    def partitioning(self) -> list[PartitionField]:
        schema = self._current("schemas", "schema-id", "current-schema-id") or self.content["schema"]
        names = {column["id"]: column["name"] for column in schema["fields"]}
        fields = []
        for field in self._current("partition-specs", "spec-id", "default-spec-id").get("fields", []):
            transform = field["transform"].partition("[")[0]
            if transform != "void":  # what is left of a field that was dropped
                column = names.get(field["source-id"], field["name"])
                fields.append(PartitionField(column, _TRANSFORMS.get(transform, transform)))
        return fields

    @property
    def has_whole_partitions(self) -> bool:
        """Whether each file holds rows of one of today's partitions, and all of them count."""
        summary = self._current("snapshots", "snapshot-id", "current-snapshot-id").get("summary", {})
        return not int(summary.get("total-delete-files", 0)) and len(self.content.get("partition-specs", [])) <= 1
