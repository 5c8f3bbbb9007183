#!/bin/sh
# Writes the folder `ledgers` with whichever airflow-dq is on PATH. See README.md before you run it.
set -eu
cd "$(dirname "$0")"
rm -rf ledgers
mkdir ledgers
cd ledgers
rule='{kind: range, name: positive, column: qty, greater_than: 0, action: drop}'
printf 'name: test\nkey: [id]\non_empty: pass\nrules: [%s]\n' "$rule" > plain.yaml
printf 'name: test\non_empty: pass\nsource: {path: raw.csv, incremental: at}\nrules: [%s]\n' "$rule" > incremental.yaml

# Publish to a target on a day of March, under an id like those that a task had by default.
load() {
    target=$1 at=2026-03-0$2T00:00:00+00:00
    shift 2
    airflow-dq check "$@" --engine sail --history history.db --at "$at" --dataset "$target" \
        --batch "$target/-1/$at" --target "$target" --quarantine "${target}_bad"
}

mkdir landing
printf 'id,qty,day\n1,5,mon\n2,0,mon\n3,5,mon\n' > landing/2026-03-01.csv
printf 'id,qty,day\n3,6,tue\n4,0,tue\n5,5,tue\n' > landing/2026-03-02.csv
for day in 1 2; do
    source="plain.yaml --source landing/2026-03-0$day.csv"
    load appended $day $source --mode append
    load overwritten $day $source --mode overwrite
    load merged $day $source --mode merge --target-format delta
    load partitioned $day $source --mode overwrite_partitions --partition-by day --target-format delta
done
printf 'id,qty,at\n1,5,10\n2,0,20\n' > raw.csv
load sliced 1 incremental.yaml --mode append
printf '3,5,30\n4,5,40\n' >> raw.csv
load sliced 2 incremental.yaml --mode append

# The history and Sail note absolute paths. The tests put their own folder in place of HERE.
rm plain.yaml incremental.yaml
sed -i 's|"location":"file:[^"]*",||' ./*/_delta_log/00000000000000000000.json
python -c '
import os, sqlite3
with sqlite3.connect("history.db", isolation_level=None) as db:
    for table, column in [("dq_checks", c) for c in ("source", "target", "quarantine")] + [("dq_quarantined", "quarantine")]:
        db.execute(f"UPDATE {table} SET {column} = replace({column}, ?, ?)", (os.getcwd(), "HERE"))
    db.execute("VACUUM")
'
