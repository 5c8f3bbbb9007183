"""A user's query must return no rows, or few."""

from __future__ import annotations

from typing import Any

from pyspark.sql import DataFrame

from airflow_dq._core import messages, sql, tokens
from airflow_dq._core.report import Record
from airflow_dq._core.shapes import Offenders
from airflow_dq._engine import sail, sampling
from airflow_dq._engine.columns import Value
from airflow_dq._engine.conversions import Spelling
from airflow_dq._engine.tables.base import GROUP, Figures, Finding, Setting, TableCheck, refusing


class OffendersCheck(TableCheck):
    def __init__(self, shape: Offenders, setting: Setting) -> None:
        super().__init__(shape, setting)
        top = tokens.read(shape.sql)
        if setting.data.on_sail:
            sail.rewrite_patterns(top)
        for siblings, position, _ in tokens.walk(top):
            token = siblings[position]
            token.text = "{rows} " if token.kind == "self" else token.text.replace("{", "{{").replace("}", "}}")
        self._statement = tokens.write(top)
        self._columns = setting.data.typed_columns(shape.sql)
        references = [setting.references[name] for name in shape.references]
        self._references = {f"r{n}": r.frame.selectExpr(*r.typed_columns(shape.sql)) for n, r in enumerate(references)}
        with refusing("sql"):
            self._schema = self._offenders(setting.data.frame).schema

    def _offenders(self, rows: DataFrame) -> DataFrame:
        named = [f"{sql.name(name)} AS (SELECT * FROM {{r{n}}})" for n, name in enumerate(self.shape.references)]
        opening = f"WITH {', '.join(named)} " if named else ""
        frames: dict[str, Any] = {"rows": rows.selectExpr(*self._columns), **self._references}
        return rows.sparkSession.sql(f"{opening}SELECT * FROM ({self._statement}) __dq_offenders", **frames)

    def queries(self, rows: DataFrame) -> list[DataFrame]:
        return [self._offenders(rows).selectExpr("count(*) AS n").selectExpr("n", f"'' AS {GROUP}")]

    def finding(self, evaluated: int, figures: Figures) -> Finding:
        return Finding(figures["n"] > self.shape.most, figures["n"], f"the query returns {figures['n']:,} rows")

    def records(self, rows: DataFrame, most: int) -> list[Record]:
        values = [Value(field.name, f"c{n}", field.dataType, Spelling()) for n, field in enumerate(self._schema)]
        offenders = self._offenders(rows).toDF(*(value.sql for value in values))
        shown = offenders.selectExpr(*(f"{sampling.as_text(value)} AS {value.sql}" for value in values))
        return [
            messages.for_record(
                self.setting.rule, {}, {v.name: sampling.plain(v, text) for v, text in zip(values, row)}
            )
            for row in shown.orderBy(*shown.columns).head(most)
        ]
