dataset: shop/main/orders
variables: {WANTED: {default: paid}}
filter: cap IS NULL OR cap <> 3
checks:
  - schema: {name: c26, qualifier: c26}
  - row_count: {name: c27, qualifier: c27}
  - row_count: {name: c28, qualifier: c28, filter: "status = '${var.WANTED}'", threshold: {must_be: 10}}
  - duplicate: {name: c29, qualifier: c29, columns: [id, line]}
  - duplicate: {name: c30, qualifier: c30, columns: [id, line], threshold: {must_be_less_than: 2}}
  - freshness: {name: c31, qualifier: c31, column: placed, threshold: {unit: day, must_be_less_than: 1}}
  - failed_rows: {name: c32, qualifier: c32, expression: qty > cap}
  - failed_rows: {name: c33, qualifier: c33, expression: qty < 1, threshold: {metric: percent, must_be_less_than: 6}}
  - failed_rows: {name: c34, qualifier: c34, query: SELECT id FROM orders WHERE price < 0}
  - metric: {name: c35, qualifier: c35, expression: max(qty) - min(qty), threshold: {must_be_less_than: 10}}
  - metric: {name: c36, qualifier: c36, query: SELECT count(DISTINCT status) FROM orders, threshold: {must_be: 2}}
columns:
  - name: id
    checks:
      - missing: {name: c0, qualifier: c0}
      - duplicate: {name: c1, qualifier: c1}
      - duplicate: {name: c2, qualifier: c2, threshold: {must_be_less_than: 2}}
      - duplicate: {name: c3, qualifier: c3, threshold: {metric: percent, must_be_less_than_or_equal: 10}}
      - missing: {name: c4, qualifier: c4, threshold: {must_be_greater_than: 1}}
  - name: line
    checks:
      - missing: {name: c5, qualifier: c5, threshold: {metric: percent, must_be_less_than: 10}}
      - missing: {name: c6, qualifier: c6, threshold: {metric: percent, must_be_less_than_or_equal: 10}}
      - missing: {name: c7, qualifier: c7, threshold: {must_be_less_than: 3, additional: {must_be: 0, level: warn}}}
  - name: status
    missing_values: [n/a]
    valid_values: [paid, open]
    checks:
      - missing: {name: c8, qualifier: c8}
      - missing: {name: c9, qualifier: c9, missing_values: [''], threshold: {level: warn}}
      - invalid: {name: c10, qualifier: c10}
      - invalid: {name: c11, qualifier: c11, invalid_values: [lost]}
      - invalid: {name: c12, qualifier: c12, filter: qty > 1, threshold: {metric: percent, must_be_less_than: 10}}
      - aggregate: {name: c13, qualifier: c13, function: max_length, threshold: {must_be: 4}}
  - name: code
    checks:
      - invalid: {name: c14, qualifier: c14, valid_format: {name: code, regex: '^[A-Z]+\d$'}}
      - invalid: {name: c15, qualifier: c15, valid_min_length: 2, valid_max_length: 4, threshold: {must_be_between: {greater_than_or_equal: 0, less_than: 2}}}
      - invalid: {name: c16, qualifier: c16, invalid_format: {name: w, regex: w}, valid_length: 3}
      - missing: {name: c17, qualifier: c17, missing_format: {name: blank, regex: '^\s*$'}}
      - aggregate: {name: c18, qualifier: c18, function: avg_length, threshold: {must_be: 3}}
  - name: qty
    checks:
      - invalid: {name: c19, qualifier: c19, valid_min: 1, valid_max: 5}
      - aggregate: {name: c20, qualifier: c20, function: sum, threshold: {must_be_between: {greater_than: 50, less_than_or_equal: 60}}}
      - aggregate: {name: c21, qualifier: c21, function: sum, threshold: {must_be_less_than: 70}}
      - aggregate: {name: c22, qualifier: c22, function: avg, filter: status = 'paid', threshold: {must_be_not_between: {less_than: 2.5, greater_than_or_equal: 3.5}}}
      - aggregate: {name: c23, qualifier: c23, function: min, threshold: {must_be_greater_than: 0}}
      - aggregate: {name: c24, qualifier: c24, function: max, threshold: {must_not_be: 5}}
  - name: cap
  - name: price
  - name: customer
    checks:
      - invalid: {name: c25, qualifier: c25, valid_reference_data: {dataset: shop/main/customers, column: id}}
  - name: placed
