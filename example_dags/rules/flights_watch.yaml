# No rules: each column is compared with its own past. docs/watch.md explains it.
name: flights_watch
source: {path: ../data/flights.csv.gz, options: {nullValue: NA}}
computed:
  flight_date: make_date(year, month, day)  # for: airflow-dq backfill --by flight_date
watch: {on_incident: halt}
