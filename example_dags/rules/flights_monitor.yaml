name: flights_monitor
source: {path: ../data/flights.csv.gz, options: {nullValue: NA}}
key: [year, month, day, carrier, flight]
defaults: {action: warn}
rules:
  - {kind: row_count, name: a_full_day, min: 500, filter: 'make_date(year, month, day) = {{ day }}', action: halt}
  - {kind: not_null, name: departed, column: dep_time, coverage: 95%, filter: 'make_date(year, month, day) = {{ day }}'}
  - {kind: freshness, name: up_to_date, column: time_hour, max_age: 6h}
