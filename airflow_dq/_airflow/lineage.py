"""A check and a publish as OpenLineage sees them. Datasets are named by https://openlineage.io/docs/spec/naming."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from airflow_dq._core.jobs import ResolvedLocation
from airflow_dq._core.report import Report, RuleResult
from airflow_dq._launch import connections
from airflow_dq._suite.model import Suite

Name = tuple[str, str]  # a namespace, and a name within it
_OWN_NAMESPACE = "airflow-dq"  # for rows that are no dataset of any store, such as a query's
_JDBC_URL = re.compile(
    r"jdbc:(?P<driver>\w+):(?:thin:@)?(?://)?(?P<host>\[[^\]]+\]|[\w.-]+)(?::(?P<port>\d+))?"
    r"(?:[/:](?P<database>[^?;]*))?(?P<properties>[?;].*)?"
)
_NAME_PART = r'"[^"]+"|`[^`]+`|\[[^\]]+\]|[\w$#]+'
# For each JDBC driver: its scheme in OpenLineage, and its default port.
_DATABASES = {
    "postgresql": ("postgres", "5432"),
    "mysql": ("mysql", "3306"),
    "mariadb": ("mysql", "3306"),
    "sqlserver": ("mssql", "1433"),
    "oracle": ("oracle", "1521"),
}


@dataclass(frozen=True)
class CheckedDataset:
    """What a task keeps for OpenLineage, which asks from a fork that cannot look up connections."""

    names: list[Name]  # the dataset's own name, and then its others
    report: Report


@dataclass(frozen=True)
class WrittenDataset:
    names: list[Name]
    rows: int


def names_of(source: ResolvedLocation, folder: str | None, conf: Mapping[str, Any], report: Report) -> list[Name]:
    """`folder` is where a catalog's table keeps its files, and `conf` are the Spark settings of the task."""
    if source.kind == "path":
        return [_path_name(source.address)]
    if source.kind == "table":
        # OpenLineage's Spark integration also names a table by its folder, and links its name in the metastore.
        names = [_path_name(folder) if folder else None, _metastore_name(source.address, conf)]
        return list(filter(None, names)) or [(_OWN_NAMESPACE, source.address)]
    if source.kind == "jdbc":
        options = connections.credentials([source]).get(source.address, {}) | source.options
        if name := _jdbc_name(options):
            return [name]
    return [(_OWN_NAMESPACE, report.dataset or report.suite)]


def _path_name(address: str) -> Name:
    if address.startswith(("/", "file:")):
        return "file", re.sub(r"^file:(//)?", "", address)
    uri = urlsplit(re.sub("^s3[an]:", "s3:", address))
    return f"{uri.scheme}://{uri.netloc}", uri.path if uri.scheme == "hdfs" else uri.path.lstrip("/")


def _metastore_name(table: str, conf: Mapping[str, Any]) -> Name | None:
    parts = [part.strip("`").lower() for part in re.findall(_NAME_PART, table)]
    catalog = parts[0] if len(parts) > 2 else conf.get("spark.sql.defaultCatalog", "spark_catalog")
    settings = [f"spark.sql.catalog.{catalog}.uri"]
    if catalog == "spark_catalog":
        settings += ["spark.hadoop.hive.metastore.uris", "spark.sql.hive.metastore.uris", "hive.metastore.uris"]
    for setting in settings:
        if server := re.match(r"thrift://([^,/]+)", str(conf.get(setting, ""))):
            return f"hive://{server[1]}", ".".join(["default", *parts][-2:])
    return None


def _jdbc_name(options: Mapping[str, str]) -> Name | None:
    """None for a query, and for a database that the conventions here do not cover."""
    url, table = _JDBC_URL.fullmatch(options["url"]), options.get("dbtable", "").strip()
    if not (url and url["driver"] in _DATABASES and re.fullmatch(rf"({_NAME_PART})(\.({_NAME_PART}))*", table)):
        return None
    scheme, default_port = _DATABASES[url["driver"]]
    stated = dict(re.findall(r"[?;&](\w+)=([^;&]*)", url["properties"] or "")) | dict(options)
    stated = {name.lower(): value for name, value in stated.items()}
    database = url["database"] or stated.get("databasename") or stated.get("database", "")
    # What a table's name means where it leaves out its database and its schema.
    defaults = {
        "postgres": [database, stated.get("currentschema", "public").split(",")[0]],
        "mysql": [database],
        "mssql": [database, "dbo"],
        "oracle": [database, stated.get("user", "").upper()],
    }[scheme]
    parts = [_as_stored(part, scheme) for part in re.findall(_NAME_PART, table)]
    left_out = defaults[: max(len(defaults) + 1 - len(parts), 0)]
    return f"{scheme}://{url['host'].lower()}:{url['port'] or default_port}", ".".join(filter(None, left_out + parts))


def _as_stored(identifier: str, scheme: str) -> str:
    if identifier[0] in '"`[':
        return identifier[1:-1]
    return {"postgres": identifier.lower(), "oracle": identifier.upper()}.get(scheme, identifier)


def operator_lineage(checks: list[tuple[Suite, CheckedDataset]]) -> Any:
    from airflow.providers.openlineage.extractors import OperatorLineage

    return OperatorLineage(inputs=[_input(suite, checked) for suite, checked in checks])


def of_outputs(written: list[WrittenDataset]) -> Any:
    from airflow.providers.openlineage.extractors import OperatorLineage
    from openlineage.client.event_v2 import OutputDataset
    from openlineage.client.facet_v2 import output_statistics_output_dataset as statistics

    outputs = []
    for one in written:
        counted: Any = {"outputStatistics": statistics.OutputStatisticsOutputDatasetFacet(rowCount=one.rows)}
        outputs.append(OutputDataset(*one.names[0], facets=_other_names(one.names), outputFacets=counted))
    return OperatorLineage(outputs=outputs)


def _other_names(names: list[Name]) -> Any:
    from openlineage.client.facet_v2 import symlinks_dataset as symlinks

    links = [symlinks.Identifier(*name, "TABLE") for name in names[1:]]
    return {"symlinks": symlinks.SymlinksDatasetFacet(links)} if links else {}


def _input(suite: Suite, checked: CheckedDataset) -> Any:
    from openlineage.client.event_v2 import InputDataset
    from openlineage.client.facet_v2 import data_quality_assertions_dataset as assertions
    from openlineage.client.facet_v2 import data_quality_metrics_input_dataset as metrics

    columns = {rule.name: list(getattr(rule, "columns", [])) for rule in suite.rules}
    asserted = [_assertion(assertions.Assertion, rule, columns[rule.name]) for rule in checked.report.rules]
    facets: Any = {"dataQualityAssertions": assertions.DataQualityAssertionsDatasetFacet(asserted)}
    facets |= _other_names(checked.names)
    counted = metrics.DataQualityMetricsInputDatasetFacet(columnMetrics={}, rowCount=checked.report.rows)
    return InputDataset(*checked.names[0], facets=facets, inputFacets={"dataQualityMetrics": counted})


def _assertion(kind: type, rule: RuleResult, columns: list[str]) -> Any:
    import attrs

    fields = {
        "assertion": rule.kind,
        "success": rule.passed,
        "column": columns[0] if len(columns) == 1 else None,
        "severity": "warn" if rule.action == "warn" and rule.outcome != "halt" else "error",
        "name": rule.name,
        "description": rule.description,
        "actual": rule.message_without_values or rule.message,
        "params": {key: getattr(rule, key) for key in ("evaluated", "violations", "outcome", "incident")},
    }
    # The client that goes with Airflow 3.1 knows only the first three.
    return kind(**{name: value for name, value in fields.items() if name in attrs.fields_dict(kind)})
