"""The metadata files of an Iceberg table that no catalog keeps."""

from __future__ import annotations

import gzip
import json
import re
import uuid
from typing import Any

from airflow_dq._core.errors import JobError
from airflow_dq._storage.fs.stores import Store
from airflow_dq._storage.write.partitions import PartitionField

_METADATA_FILE = re.compile(r"v?(\d+)(-[\w-]+)?(\.gz)?\.metadata\.json(\.gz)?")
_HINT = "version-hint.text"
_CODEC = "write.metadata.compression-codec"
_TRIES = 10
_GZIP = b"\x1f\x8b"
_TRANSFORMS = {"identity": None, "year": "years", "month": "months", "day": "days", "hour": "hours"}


def parse(file: bytes) -> dict[str, Any]:
    return dict(json.loads(gzip.decompress(file) if file.startswith(_GZIP) else file))


class IcebergMetadata:
    """The newest version."""

    def __init__(self, store: Store, table: str) -> None:
        self._store, self._folder = store, f"{table}/metadata"
        self._read_newest()

    def _read_newest(self) -> None:
        names = filter(None, map(_METADATA_FILE.fullmatch, self._store.names(self._folder)))
        files = [(int(found[1]), found[0]) for found in names]
        if not files:
            raise JobError(
                f"{self._folder} holds no version of the table. Check that the table is complete and readable."
            )
        self._version, newest = max(files)
        with self._store.open(f"{self._folder}/{newest}") as file:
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

    def skip_a_column_id(self) -> None:
        """Write a version that differs in nothing else. A writer by path then refuses a commit that it began before."""
        for _ in range(_TRIES):
            if self._create_next({**self.content, "last-column-id": self.content["last-column-id"] + 1}):
                self._point_to_newest()
                return
            self._read_newest()  # another commit came first, and that one fences nothing
        raise JobError(f"Nothing was written: other programs keep committing to {self._folder}. Run this again.")

    def _create_next(self, content: dict[str, Any]) -> bool:
        # Under another name than the table's other writers use, one version could exist twice.
        is_packed = (content.get("properties") or {}).get(_CODEC, "").lower() == "gzip"
        name, text = f"v{self._version + 1}{'.gz' if is_packed else ''}.metadata.json", json.dumps(content).encode()
        return self._store.create(f"{self._folder}/{name}", gzip.compress(text) if is_packed else text)

    def _point_to_newest(self) -> None:
        """A commit may follow ours at once, and the hint must not lead back from it."""
        hinted = None
        for _ in range(_TRIES):
            self._read_newest()
            if hinted == self._version:
                return
            hinted, draft = self._version, f"{self._folder}/.dq-{uuid.uuid4().hex}"
            self._store.write(draft, str(hinted).encode())
            # Hadoop moves no file onto another, and would check the hint against its old checksum.
            for old in (_HINT, f".{_HINT}.crc"):
                self._store.delete(f"{self._folder}/{old}")
            self._store.move(draft, f"{self._folder}/{_HINT}")
