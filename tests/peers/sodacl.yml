variables: {wanted: paid}
configurations for orders:
  valid min for cap: 1
filter orders [paid]:
  where: status = '${wanted}'
checks for orders [paid]:
  - row_count between 5 and 12: {name: c0}
  - missing_count(qty) = 0: {name: c1}
checks for orders:
  - row_count > 0: {name: c2}
  - row_count != 20: {name: c3}
  - row_count not between 4 and 20: {name: c4}
  - row_count between (3 and 22): {name: c5}
  - row_count: {name: c6, warn: when > 20, fail: when = 0}
  - row_count = 10: {name: c7, filter: status = 'paid'}
  - row_count same as earlier: {name: c8}
  - missing_count(id) = 0: {name: c9}
  - missing_count(status) < 2: {name: c10, missing values: [n/a, '']}
  - missing_count(code) = 0: {name: c11, missing regex: '^\s*$'}
  - missing_percent(qty) < 5%: {name: c12}
  - missing_percent(line) <= 10: {name: c13}
  - missing_percent(line): {name: c14, warn: when > 0, fail: when >= 10%}
  - missing_percent(qty) < 10: {name: c15, filter: status = 'open'}
  - missing_count(id) > 1: {name: c16}
  - invalid_count(status) = 0: {name: c17, valid values: [paid, open]}
  - invalid_count(status) = 0: {name: c18, valid values: [paid, open, lost], missing values: [n/a, '']}
  - invalid_count(status) <= 1: {name: c19, invalid values: [lost, '']}
  - invalid_percent(qty) < 10%: {name: c20, valid min: 1, valid max: 5}
  - invalid_count(code) = 0: {name: c21, valid regex: '^[A-Z]+\d$'}
  - invalid_count(code) = 0: {name: c22, valid length: 3}
  - invalid_count(code) between 0 and 1: {name: c23, valid min length: 2, valid max length: 4, invalid regex: w}
  - invalid_count(cap) = 0: {name: c24}
  - invalid_count(code) = 0: {name: c25, valid format: email}
  - duplicate_count(id) = 0: {name: c26}
  - duplicate_count(id, line) = 0: {name: c27}
  - duplicate_count(id) <= 1: {name: c28}
  - duplicate_percent(id) < 5: {name: c29}
  - sum(qty) between 50 and 70: {name: c30}
  - sum(qty) < 70: {name: c31}
  - avg(price) >= 2.5: {name: c32}
  - min(qty) > 0: {name: c33}
  - max(qty) != 5: {name: c34}
  - max_length(code) <= 3: {name: c35}
  - avg_length(status) = 4: {name: c36}
  - min_length(code): {name: c37, warn: when < 3}
  - stddev(qty) < 2: {name: c38}
  - freshness(placed) < 1d: {name: c39}
  - freshness(placed): {name: c40, warn: when > 12h, fail: when > 4d}
  - values in (customer) must exist in customers (id): {name: c41}
  - values in (customer, line) must exist in customers (id, line): {name: c42}
  - values in (qty) must not exist in customers (id): {name: c43}
  - failed rows: {name: c44, fail condition: qty > cap}
  - failed rows: {name: c45, fail condition: qty < 1, fail: when > 1}
  - failed rows: {name: c46, fail query: 'SELECT orders.id FROM main.orders WHERE price < 0'}
  - spread < 10: {name: c47, spread expression: max(qty) - min(qty)}
  - kinds = 2: {name: c48, kinds query: 'SELECT count(DISTINCT status) FROM orders'}
  - schema: {name: c49, fail: {when required column missing: [id, qty]}}
  - schema: {name: c50, warn: {when required column missing: [id, colour]}}
  - missing_count("qty") = 0: {name: c51}
  - failed rows: {name: c52, fail condition: "\"status\" = 'it''s' OR orders.qty < 1"}
  - failed rows: {name: c53, fail query: 'WITH orders AS (SELECT * FROM main.orders WHERE qty < 1) SELECT * FROM orders'}
  - failed rows: {name: c54, fail query: 'SELECT a.id FROM orders a, customers WHERE a.qty = customers.id AND a.qty < 1'}
