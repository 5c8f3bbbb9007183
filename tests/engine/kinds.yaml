# For each kind: values of x that pass and that fail, what a NULL and no rows give, and a type that is wrong for it.
# A value of a whole-table kind is a table. Beside x there is y = 5, and the reference `other` has x = 1 and 2.
# `any_type` stands where no type is wrong, and gives the violations for such a value.
not_null: {pass: ["''"], fail: [NULL], "null": fail, any_type: 0}
any_not_null: {rule: {columns: [x, nothing]}, pass: ["''"], fail: [NULL], "null": fail, any_type: 0}
not_blank: {pass: ["' a '", "'0'"], fail: ["''", "' \\t\\n'", "'\\u00a0\\u3000'"], "null": fail}
range: {rule: {min: 1, less_than: 3}, pass: [1, 2], fail: [0, 3], wrong: "true"}
in_set: {rule: {values: [a]}, pass: ["'a'"], fail: ["'A'"], wrong: 1}
not_in_set: {rule: {values: [a, b]}, pass: ["'A'", "''"], fail: ["'a'"], wrong: 1}
length: {rule: {min: 2, max: 3}, pass: ["'ab'", "'é😀é'"], fail: ["''", "'abcd'"], wrong: "struct(1)"}
matches: {rule: {pattern: '\d+'}, pass: ["'12'"], fail: ["'12a'"]}
not_contains: {rule: {pattern: '\d{4}'}, pass: ["'a 123'"], fail: ["'a\\n1234 b'"]}
has_format: {rule: {format: email}, pass: ["'a@b.co'"], fail: ["'a@b'"]}
parses_as: {rule: {type: int}, pass: ["'7'", "' -7 '"], fail: ["'7.5'", "'x'", "''", "'3000000000'"]}
not_in_future: {pass: ["DATE '2026-03-01'"], fail: ["DATE '2026-03-02'"], wrong: 1}
compare: {rule: {columns: [x, y], relation: "<=", tolerance: 0.5}, pass: [5.5, -9], fail: [5.6], wrong: current_date}
expression: {rule: {sql: x > 0}, pass: [1], fail: [0], "null": fail}
unique: {rule: {keep: none}, pass: [1, 2], fail: [3, 3], any_type: 0}
exists_in: {rule: {reference: other, reference_columns: x}, pass: [1, 2], fail: [3], wrong: "true"}
not_exists_in: {rule: {reference: other, reference_columns: x}, pass: [3, 65], fail: [1, 2], wrong: "true"}

freshness:
  {rule: {max_age: 1d}, pass: ["DATE '2026-03-01'"], fail: ["DATE '2026-02-01'"], "null": fail, empty: fail, wrong: 1}
row_count: {rule: {min: 1, max: 2}, pass: [1, 1], fail: [1, 1, 1], empty: fail, any_type: 0}
schema: {rule: {columns: {x: integer}}, failing_rule: {columns: {x: date}}, pass: [1], fail: [1], any_type: 1}
aggregate: {rule: {function: mean, max: 2}, pass: [1, 3, NULL], fail: [2, 3], "null": fail, empty: fail}
has_values: {rule: {values: [1, 2]}, pass: [2, 1, 3], fail: [1, 1], "null": fail, empty: fail}
no_gaps:
  rule: {every: 1d}
  pass: ["DATE '2024-02-28'", "DATE '2024-03-01'", "DATE '2024-02-29'"]
  fail: ["DATE '2024-02-28'", "DATE '2024-03-01'"]
  "null": fail
  empty: fail
  wrong: 1
reconciles: {rule: {function: sum, reference: other}, pass: [3, NULL], fail: [4], "null": fail, empty: fail}
same_rows: {rule: {columns: x, reference: other}, pass: [2, 1], fail: [1, 2, 2], "null": fail, empty: fail}
query: {rule: {sql: "SELECT x FROM {{ self }} WHERE x NOT IN (SELECT x FROM other)"}, pass: [1], fail: [1, 3]}
