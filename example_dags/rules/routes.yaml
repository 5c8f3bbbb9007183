name: routes
source: {path: ../data/flights.csv.gz, options: {nullValue: NA}}
references:
  airports: {path: ../data/airports.csv}
key: [year, month, day, carrier, flight]
rules:
  - kind: exists_in
    name: dest_known
    description: Reports by region leave out a flight whose airport is unknown.
    column: dest
    reference: airports
    reference_columns: [faa]
    action: drop
    halt_above: 1%
    owner: network
