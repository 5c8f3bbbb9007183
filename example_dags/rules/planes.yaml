name: planes
key: [tailnum]
rules:
  - {kind: unique, column: tailnum, action: halt}
  - {kind: not_null, name: year_known, column: year, action: drop, halt_above: 5%}
