"""Each contender takes a workload, and returns each rule's violations, or None if it tests nothing."""

import json
import re

from airflow_dq import Suite, check, split
from benchmarks.workloads import DATA, KEY_RULES, WATCH, Workload


def _write(frame, name: str) -> None:
    frame.write.parquet(str(DATA / "written" / name), mode="overwrite")


def ours(work: Workload) -> list[int]:
    if work.history:
        check(work.table, WATCH, history=work.history)
        return []
    action = "drop" if work.writes or len(work.rules) >= 1000 else "warn"
    suite = Suite.model_validate({"name": "bench", "defaults": {"action": action}, "rules": work.rules})
    if not work.writes:
        return [rule.violations for rule in check(work.table, suite, {"orders": work.orders}).rules]
    result = split(work.table, suite, {"orders": work.orders})
    _write(result.kept, "kept")
    _write(result.dropped, "dropped")
    return [rule.violations for rule in result.report.rules]


def breaks(rule: dict) -> str:
    column = rule.get("column")
    if rule["kind"] == "not_null":
        return f"{column} IS NULL"
    if rule["kind"] == "range":
        return f"{column} NOT BETWEEN {rule['min']} AND {rule['max']}"
    if rule["kind"] == "in_set":
        return f"{column} NOT IN ({', '.join(map(repr, rule['values']))})"
    return f"{column} NOT RLIKE '^{rule['pattern']}$'" if rule["kind"] == "matches" else f"NOT ({rule['sql']})"


def _keys_by_hand(work: Workload) -> list[int]:
    if KEY_RULES[0] not in work.rules:
        return []
    query = "SELECT sum(n - 1) FROM (SELECT count(*) n FROM {items} GROUP BY l_orderkey, l_linenumber) WHERE n > 1"
    return [work.table.sparkSession.sql(query, items=work.table).collect()[0][0], _orphans(work)]


def _orphans(work: Workload) -> int:
    return work.table.join(work.orders, work.table["l_orderkey"] == work.orders["o_orderkey"], "left_anti").count()


def by_hand(work: Workload) -> list[int]:
    conditions = list(map(breaks, work.row_rules))
    counts = work.table.selectExpr(*(f"count_if({bad}) AS n{n}" for n, bad in enumerate(conditions))).collect()[0]
    if work.writes:
        bad = f"coalesce({' OR '.join(conditions)}, FALSE)"
        _write(work.table.where(f"NOT {bad}"), "kept")
        _write(work.table.where(bad), "dropped")
    return [*counts, *_keys_by_hand(work)]


def tuned(work: Workload) -> list[int]:
    """By hand, with all that a check reports (rows, counts, rows to drop, samples), and every known shortcut."""
    rows, kinds = work.table, dict(work.table.dtypes)

    def quick(rule: dict) -> dict:
        if rule.get("sql", "").startswith("length("):  # bytes need no counting
            return rule | {"sql": f"octet_{rule['sql']} OR {rule['sql']}"}
        if rule["kind"] != "range" or not (kind := kinds[rule["column"]]).startswith("decimal"):
            return rule
        return rule | {end: f"CAST(INTERVAL '{rule[end]}' SECOND AS {kind})" for end in ("min", "max")}

    tests = [breaks(quick(rule)) for rule in work.row_rules]
    shown = [rule.get("column") or re.findall(r"l_\w+", rule["sql"])[0] for rule in work.row_rules]
    if KEY_RULES[0] not in work.rules:
        bad = rows.where(f"({' OR '.join(tests)}) <=> TRUE")
    else:
        copies = """SELECT l_orderkey FROM {rows} GROUP BY l_orderkey, l_linenumber >> 6
            HAVING bit_count(bit_or(shiftleft(1L, l_linenumber))) < count(*)"""
        orphans = """SELECT l_orderkey FROM (SELECT DISTINCT l_orderkey FROM {rows})
            ANTI JOIN {orders} ON l_orderkey = o_orderkey"""
        is_copied, is_orphan = (
            f"l_orderkey IN ({', '.join(str(key) for (key,) in found.collect())})"
            for found in (rows.sparkSession.sql(query, rows=rows, orders=work.orders) for query in (copies, orphans))
        )
        is_bad = f"({' OR '.join(tests)}) <=> TRUE"
        rank = f"row_number() OVER (PARTITION BY l_orderkey, l_linenumber ORDER BY {is_bad}) AS copy"
        bad = rows.where(f"({' OR '.join([*tests, is_copied, is_orphan])}) <=> TRUE").selectExpr("*", rank)
        tests, shown = [*tests, "copy > 1", is_orphan], [*shown, "l_orderkey", "l_orderkey"]
    counts = [f"count_if({test})" for test in tests]
    samples = [f"slice(collect_list(IF({t}, array({c}), NULL)), 1, 10)" for t, c in zip(tests, shown, strict=True)]
    totals = [*counts, *samples, f"count_if({' OR '.join(tests)})"]
    rows.count()
    return list(bad.selectExpr(*(f"{total} AS t{n}" for n, total in enumerate(totals))).collect()[0][: len(counts)])


def floor(work: Workload) -> None:
    """Decode the columns that the rules name or that are watched, or copy the table."""
    if work.writes:
        return _write(work.table, "copy")
    named = set(re.findall(r"\w+", json.dumps(work.rules)))
    columns = [column for column in work.table.columns if column in named or work.history]
    if len(columns) > 100:  # where hundreds of counts would cost more than the decoding
        return work.table.select(columns).write.format("noop").mode("overwrite").save()
    work.table.selectExpr(*(f"count({column}) AS {column}" for column in columns)).collect()
    return None


def soda(work: Workload) -> list[int]:
    from soda_core.common.yaml import ContractYamlSource
    from soda_core.contracts.contract_verification import ContractVerificationSession
    from soda_sparkdf import SparkDataFrameDataSource

    columns: dict[str, list] = {}
    checks = []
    for number, rule in enumerate(work.row_rules):
        own = {"name": str(number), "qualifier": f"q{number}"}
        # Hundreds of its validity checks take minutes, so Soda gets its faster form for them.
        if rule["kind"] == "expression" or len(work.rules) > 100:
            checks.append({"failed_rows": {**own, "expression": breaks(rule)}})
            continue
        valid = {"valid_min": rule.get("min"), "valid_max": rule.get("max"), "valid_values": rule.get("values")}
        valid["valid_format"] = rule.get("pattern") and {"name": "format", "regex": f"^{rule['pattern']}$"}
        own |= {key: value for key, value in valid.items() if value is not None}
        columns.setdefault(rule["column"], []).append({"missing" if rule["kind"] == "not_null" else "invalid": own})
    contract = {"dataset": "bench/items", "columns": [{"name": n, "checks": c} for n, c in columns.items()]}
    work.table.createOrReplaceTempView("items")
    (result,) = ContractVerificationSession.execute(
        [ContractYamlSource.from_str(json.dumps(contract | ({"checks": checks} if checks else {})))],
        data_source_impls=[SparkDataFrameDataSource.from_existing_session(work.table.sparkSession, "bench")],
    ).contract_verification_results
    counts = {int(found.check.name): int(found.threshold_value) for found in result.check_results}
    return [*(counts[number] for number in range(len(work.row_rules))), *_keys_by_hand(work)]


def great_expectations(work: Workload) -> list[int]:
    import great_expectations as gx
    from great_expectations import expectations as kinds

    def expectation(rule: dict):
        column = rule.get("column")
        if rule["kind"] == "not_null":
            return kinds.ExpectColumnValuesToNotBeNull(column=column)
        if rule["kind"] == "range":
            return kinds.ExpectColumnValuesToBeBetween(column=column, min_value=rule["min"], max_value=rule["max"])
        if rule["kind"] == "in_set":
            return kinds.ExpectColumnValuesToBeInSet(column=column, value_set=rule["values"])
        if rule["kind"] == "matches":
            return kinds.ExpectColumnValuesToMatchRegex(column=column, regex=f"^{rule['pattern']}$")
        if length := re.fullmatch(r"length\((\w+)\) <= (\d+)", rule["sql"]):
            return kinds.ExpectColumnValueLengthsToBeBetween(column=length[1], max_value=int(length[2]))
        greater, lesser = rule["sql"].split(" >= ")
        return kinds.ExpectColumnPairValuesAToBeGreaterThanB(
            column_A=greater, column_B=lesser, or_equal=True, ignore_row_if="either_value_is_missing"
        )

    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = {"globally": False}
    # By default it caches the table, which would speed up or crowd out whoever comes next.
    asset = context.data_sources.add_spark("bench", persist=False).add_dataframe_asset("items")
    batch = asset.add_batch_definition_whole_dataframe("all").get_batch({"dataframe": work.table})
    wanted = [expectation(rule) for rule in work.rules]
    for number, one in enumerate(wanted):
        one.meta = {"number": number}
    results = batch.validate(gx.ExpectationSuite("bench", expectations=wanted)).results
    return [r.result["unexpected_count"] for r in sorted(results, key=lambda r: r.expectation_config.meta["number"])]


def deequ(work: Workload) -> list[int]:
    """Its analyzers share one scan. For watch it has its column profiler, and no history to compare with."""
    spark, rows = work.table.sparkSession, work.table._jdf
    library, listed = spark._jvm.com.amazon.deequ, spark._jvm.PythonUtils.toSeq
    if work.history:
        library.profiles.ColumnProfilerRunner().onData(rows).run()
        return []

    def analyzer(name: str, *given):
        """From Python, Scala's default arguments are methods."""
        kind = getattr(library.analyzers, name)
        defaults = sorted(method for method in dir(kind) if method.startswith("apply$default$"))
        return kind(*given, *(getattr(kind, method)() for method in defaults if int(method[-1]) > len(given)))

    conditions = [f"coalesce({breaks(rule)}, FALSE)" for rule in work.row_rules]
    analyzers = [analyzer("Size"), *(analyzer("Compliance", str(n), bad) for n, bad in enumerate(conditions))]
    has_keys = KEY_RULES[0] in work.rules
    analyzers += [analyzer("CountDistinct", listed(KEY_RULES[0]["columns"]))] * has_keys
    metrics = library.analyzers.runners.AnalysisRunner.onData(rows).addAnalyzers(listed(analyzers)).run()
    size, *found = (metrics.metric(one).get().value().get() for one in analyzers)
    counts = [round(share * size) for share in found[: len(conditions)]]
    # Its check of references gives no count, and runs this same join.
    return [*counts, round(size - found[-1]), _orphans(work)] if has_keys else counts


def cuallee(work: Workload) -> list[int]:
    from cuallee import Check

    checks, nulls_in = Check(), []
    for rule in work.rules:
        column = rule.get("column")
        if rule["kind"] == "not_null":
            checks.is_complete(column)
        elif rule["kind"] == "range":
            checks.is_between(column, (type(rule["max"])(rule["min"]), rule["max"]))
        elif rule["kind"] == "in_set":
            checks.is_in(column, tuple(rule["values"]))
        elif rule["kind"] == "matches":
            checks.has_pattern(column, f"^{rule['pattern']}$")
        else:
            checks.satisfies(re.findall(r"l_\w+", rule["sql"])[0], f"coalesce({rule['sql']}, TRUE)")
        nulls_in.append(column if rule["kind"] != "not_null" else None)
    counts = [row.violations for row in sorted(checks.validate(work.table).collect(), key=lambda row: row.id)]
    # It takes a NULL for a violation of every rule on that column.
    nulls = {rule["column"]: n for rule, n in zip(work.rules, counts, strict=True) if rule["kind"] == "not_null"}
    return [count - nulls.get(column, 0) for count, column in zip(counts, nulls_in, strict=True)]
