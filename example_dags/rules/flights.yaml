name: flights
source: {path: ../data/flights.csv.gz, options: {nullValue: NA}}
references:
  airports: {path: ../data/airports.csv}
  planes: {path: ../data/planes.csv}
key: [year, month, day, carrier, flight]
rules:
  # A cancelled flight is set aside. A day on which a quarter are cancelled needs a person.
  - {kind: not_null, name: departed, column: dep_time, action: drop, halt_above: 25%, owner: operations}
  - kind: not_null
    name: arrived
    description: A few flights are diverted.
    columns: [arr_time, air_time]
    filter: dep_time IS NOT NULL
    coverage: 0.99
    action: warn
  - {kind: in_set, name: origin_known, column: origin, values: [EWR, JFK, LGA], action: halt}
  - {kind: range, name: delay_plausible, column: dep_delay, min: -60, max: 360, action: warn}
  - {kind: matches, name: tail_format, column: tailnum, pattern: 'N[0-9A-Z]{2,5}', action: warn}
  - {kind: unique, name: one_a_day, columns: [year, month, day, carrier, flight], action: warn}
  - {kind: exists_in, name: dest_known, column: dest, reference: airports, reference_columns: [faa], action: drop}
  - {kind: exists_in, name: plane_known, column: tailnum, reference: planes, action: warn, owner: fleet}
