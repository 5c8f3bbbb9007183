"""Refuses an option that a reader would pass over in silence. The readers of CSV and JSON know their own."""

from __future__ import annotations

from dataclasses import replace
from difflib import get_close_matches

from airflow_dq._core.errors import JobError, suggestion
from airflow_dq._core.jobs import ResolvedLocation
from airflow_dq._engine.backends import Feature
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.fs import layout

# Each reader's options, with the feature that an engine needs for them.
_Options = dict[str, "Feature | None"]


def _needing(feature: Feature | None, names: str) -> _Options:
    return dict.fromkeys(names.split(), feature)


_OF_FILES = {
    **_needing(None, "pathGlobFilter recursiveFileLookup"),
    **_needing(Feature.FILES_BY_TIME, "modifiedAfter modifiedBefore timeZone"),
    **_needing(Feature.READER_SETTINGS, "basePath ignoreCorruptFiles ignoreMissingFiles"),
}
_OF_TIME_TRAVEL = _needing(None, "versionAsOf timestampAsOf")
_DELTA_VERSIONS = {
    **_OF_TIME_TRAVEL,
    **_needing(Feature.CHANGE_FEED, "readChangeFeed readChangeData"),
    **_needing(Feature.CHANGE_FEED, "startingVersion startingTimestamp endingVersion endingTimestamp"),
}
_ICEBERG_VERSIONS = {
    **_OF_TIME_TRAVEL,
    **_needing(None, "snapshot-id snapshotId branch tag"),
    **_needing(Feature.SNAPSHOT_OPTIONS, "as-of-timestamp start-snapshot-id end-snapshot-id"),
}
_VERSIONS = {name.lower() for name in (*_DELTA_VERSIONS, *_ICEBERG_VERSIONS)}
_ICEBERG_SETTINGS = """split-size lookback file-open-cost vectorization-enabled batch-size locality
    aggregate-push-down-enabled"""
_AVRO_SETTINGS = """avroSchema avroSchemaUrl ignoreExtension mode datetimeRebaseMode positionalFieldMatching
    enableStableIdentifiersForUnionType stableIdentifierPrefixForUnionType recursiveFieldMaxDepth"""
_MERGING = _needing(None, "mergeSchema")  # all files' columns are read in any case
_OF_FORMAT: dict[str, _Options] = {
    "parquet": {**_MERGING, **_needing(Feature.READER_SETTINGS, "datetimeRebaseMode int96RebaseMode")},
    "orc": _MERGING,
    "avro": {**_MERGING, **_needing(Feature.READER_SETTINGS, _AVRO_SETTINGS)},
    "delta": {**_MERGING, **_DELTA_VERSIONS},
    "iceberg": {**_MERGING, **_ICEBERG_VERSIONS, **_needing(Feature.READER_SETTINGS, _ICEBERG_SETTINGS)},
    "view": {},
    "query": {},
}
_OF_JDBC = """partitionColumn lowerBound upperBound numPartitions queryTimeout fetchsize sessionInitStatement
    customSchema prepareQuery pushDownPredicate pushDownAggregate pushDownLimit preferTimestampNTZ""".split()  # noqa: SIM905


def checked(env: SparkEnvironment, location: ResolvedLocation, format: str) -> ResolvedLocation:
    """The location without the inherited options that are for another format, such as `sep` for Parquet."""
    options = {name: value for name, value in location.options.items() if _is_used(env, location, format, name)}
    given = {name.lower(): value.lower() for name, value in options.items()}
    reads_changes = "true" in (given.get("readchangefeed"), given.get("readchangedata"))
    for name in options if format == "delta" and not reads_changes else []:
        if name.lower().startswith(("starting", "ending")):
            raise JobError(
                f"{location}: the option {name} works only with readChangeFeed: true. Add that, or remove it."
            )
    is_iceberg_table = format == "iceberg" and location.kind == "table"
    if is_iceberg_table and given.keys() & {"versionasof", "timestampasof"} and env.spark.version.startswith("3."):
        raise JobError(
            f"{location}: Spark 3 ignores versionAsOf and timestampAsOf for an Iceberg table of a catalog. "
            "Use the option snapshot-id or as-of-timestamp."
        )
    return replace(location, options=options)


def _is_used(env: SparkEnvironment, location: ResolvedLocation, format: str, name: str) -> bool:
    key, is_inherited = name.lower(), name in location.inherited_options
    if format not in _OF_FORMAT:
        return _is_passed_on(location, format, name)
    known = dict(_OF_FORMAT[format])
    if location.kind == "path" and format not in layout.TABLE_FORMATS:
        known.update(_OF_FILES)
    needs = {option.lower(): feature for option, feature in known.items()}
    if "." in name and known:  # a setting of Hadoop or of the format's library
        if is_inherited:
            return env.backend.supports(Feature.READER_SETTINGS)
        needs[key] = Feature.READER_SETTINGS
    if key not in needs:
        if is_inherited and not _nearest(key, [*_VERSIONS, *needs]):
            return False
        raise _unknown(location, format, name, suggestion(name, known, "options"))
    feature, is_off = needs[key], location.options[name].lower() == "false"
    if feature and not is_off and not env.backend.supports(feature):
        raise JobError(
            f"{env.backend.name} lacks {feature.value}, and would ignore the option {name} of {location}. "
            "Remove it, or run this on Apache Spark."
        )
    return True


def _is_passed_on(location: ResolvedLocation, format: str, name: str) -> bool:
    """Text, a database's driver and other libraries have options that are not listed here."""
    key = name.lower()
    if format in (*layout.TEXT_FORMATS, "Hive text", "jdbc") and key in _VERSIONS:
        raise _unknown(location, format, name, "It is for Delta or Iceberg tables.")
    if format == "jdbc" and _nearest(key, [option.lower() for option in _OF_JDBC]) not in (None, key):
        raise _unknown(location, format, name, suggestion(name, _OF_JDBC, "options"))
    of_others = (option.lower() for options in _OF_FORMAT.values() for option in options if option != "mode")
    return not (name in location.inherited_options and format in layout.TEXT_FORMATS and key in of_others)


def _nearest(key: str, known: list[str]) -> str | None:
    return next(iter(get_close_matches(key, known, n=1, cutoff=0.85)), None)


def _unknown(location: ResolvedLocation, format: str, name: str, hint: str) -> JobError:
    stated = ", which the suite states" if name in location.inherited_options else ""
    reader = f"a {format}" if format in ("view", "query") else f"the {format} reader"
    return JobError(f"{location}: {reader} has no option '{name}'{stated}. {hint}")
