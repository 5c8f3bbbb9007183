# As cases.yaml. `ansi` also runs a case with ANSI mode off, `sail` replaces keys on Sail, and
# `unsaid` lists what a refusal must not hold.
- name: a filter shields the rule from rows on which it would throw
  table: &ratios SELECT * FROM VALUES (1, '10', true), (2, 'secret', false), (3, '1', true) t(id, n, numeric)
  rules:
    - {kind: expression, name: a, sql: 'CAST(n AS INT) > 5', filter: numeric}
    - {kind: expression, name: b, sql: 'CAST(n AS INT) < 50', filter: numeric}
  counts: [[2, 1, drop], [2, 0, pass]]
  dropped: [3]

- name: SQL that throws names its rule and quotes no row
  table: *ratios
  rules:
    - {kind: expression, name: harmless, sql: id > 0}
    - {kind: expression, name: thrower, sql: 'CAST(n AS INT) > 5'}
  refused: [thrower]
  unsaid: [secret, harmless]

- name: every problem with the data's columns is told at once
  table: SELECT 1 id, true flag, array(1) list, 'a' s
  references: {other: SELECT 1 id}
  suite: {key: [idd], computed: {broken: nope + 1}}
  rules:
    - {kind: range, name: on_flag, column: flag, min: 0}
    - {kind: in_set, name: on_list, column: list, values: [1]}
    - {kind: expression, name: no_condition, sql: id + 1}
    - {kind: expression, name: aggregated, sql: id > avg(id)}
    - {kind: freshness, name: on_number, column: id, max_age: 1d, action: warn}
    - {kind: exists_in, name: lookup, column: id, reference: other, reference_columns: [code]}
    - {kind: matches, name: unbalanced, column: s, pattern: 'a)(b'}
    - {kind: in_set, name: words, column: id, values: [one]}
  refused: [idd, broken, on_flag, on_list, elements, no_condition, aggregated, on_number, lookup, unbalanced, words]

- name: a broken pattern is refused although no row reaches it
  table: SELECT 1 id, 'a' s WHERE false
  rules: [{kind: matches, name: shape, column: s, pattern: '[a-'}]
  refused: [shape, pattern]

- name: a missing reference is refused
  table: SELECT 1 id
  rules: [{kind: exists_in, name: known, column: id, reference: customers}]
  refused: [known, customers]

- name: the clock in SQL is the time of the check
  table: SELECT * FROM VALUES (1, timestamp'2020-01-01T00:00:00Z'), (2, timestamp'2020-01-03T00:00:00Z') t(id, seen)
  now: '2020-01-02T00:00:00Z'
  rules:
    - {kind: expression, name: a, sql: seen <= current_timestamp()}
    - {kind: expression, name: b, sql: CAST(seen AS DATE) <= current_date}
  counts: [[2, 1, drop], [2, 1, drop]]

- name: variables of each type, and in comments and patterns
  table: SELECT * FROM VALUES (1, 'it\'s 5%', date'2026-03-01'), (-5, 'x', date'2026-03-02') t(id, s, d)
  variables: {n: -5, text: "it's", day: 2026-03-01, list: [1, 2], slash: '\'}
  rules:
    - {kind: expression, name: a, sql: '0 -{{ n }} = 5 AND id <> {{n}} -- {{ absent }}'}
    - {kind: expression, name: b, sql: "s LIKE '{{ text }}%'"}
    - {kind: expression, name: c, sql: 'd = {{ day }} AND array_contains({{ list }}, id)'}
    - {kind: expression, name: d, sql: "s <> '{{ slash }}'"}
  counts: [[2, 1, drop], [2, 1, drop], [2, 1, drop], [2, 0, pass]]

- name: NOT IN a subquery follows SQL's NULL
  table: SELECT * FROM VALUES (1, 2), (2, NULL), (3, 9) t(id, parent)
  rules:
    - {kind: expression, name: a, sql: 'parent IN (SELECT id FROM {{ self }})', nulls: pass}
    - {kind: expression, name: b, sql: 'id NOT IN (SELECT parent FROM {{ self }})'}
    - {kind: expression, name: c, sql: 'id + 1 NOT IN (SELECT parent FROM {{ self }} WHERE id > 5) AND id > 1'}
  counts: [[3, 1, drop], [3, 3, drop], [3, 1, drop]]

- name: bounds beyond and between the values of a type
  ansi: true
  table: SELECT * FROM VALUES (1, 127Y, 0.1F, 1.25BD, 9007199254740992D), (2, CAST(-128 AS TINYINT), -0.0F, 1.26BD, 0D) t(id, b, f, d, x)
  rules:
    - {kind: range, name: a, column: b, min: -1000, max: 1000}
    - {kind: range, name: b, column: b, greater_than: 126.5}
    - {kind: range, name: c, column: b, min: 200}
    - {kind: range, name: d, column: f, min: 0, max: 0.1}
    - {kind: range, name: e, column: d, less_than: 1.251}
    - {kind: range, name: f, column: x, less_than: 9007199254740993}
    - {kind: in_set, name: g, column: d, values: [1.250, 1.259, 1.0e+30]}
    - {kind: in_set, name: h, column: f, values: [0, 0.1]}
  counts: [[2, 0, pass], [2, 1, drop], [2, 2, drop], [2, 0, pass], [2, 1, drop], [2, 0, pass], [2, 1, drop], [2, 0, pass]]

- name: numbers in text are read exactly, and only numbers are
  ansi: true
  table: >-
    SELECT * FROM VALUES (1, '9007199254740993'), (2, '9007199254740992'), (3, ' 1e3 '), (4, '1f'), (5, 'NaN'),
    (6, ''), (7, '-0.000000000000000000001'), (8, '1.0'), (9, '1e400') t(id, n)
  rules:
    - {kind: range, column: n, min: 0, max: 9007199254740992}
    - {kind: in_set, column: n, values: [1, 1000, NaN], action: warn}
  counts: [[9, 6, drop], [9, 6, warn]]
  dropped: [1, 4, 5, 6, 7, 9]

- name: times in text keep their own zone, and without one are UTC
  ansi: true
  zone: Asia/Tokyo
  table: >-
    SELECT * FROM VALUES (1, '2026-03-01T00:30+01:00'), (2, '2026-03-01 00:30'), (3, '2026-03-01T00:00:00Z'),
    (4, '2027'), (5, '12:30'), (6, '2026-03-01 and more'), (7, '2026-02-28 23:00:00 -0200') t(id, at)
  rules: [{kind: range, column: at, min: 2026-03-01}]
  counts: [[7, 4, drop]]
  dropped: [1, 4, 5, 6]

- name: dates and zoneless timestamps are fresh in the rule's zone
  zone: America/Los_Angeles
  table: SELECT 1 id, timestamp_ntz'2026-03-10 09:00:00' wall, date'2026-03-10' day, '2026-03-10 09:00:00' text
  now: '2026-03-10T03:00:00Z'
  suite: {defaults: {action: warn}}
  rules:
    - {kind: freshness, name: a, column: wall, max_age: 3h, timezone: Asia/Tokyo}
    - {kind: freshness, name: b, column: wall, max_age: 179m, timezone: Asia/Tokyo}
    - {kind: freshness, name: c, column: day, max_age: 3h}
    - {kind: freshness, name: d, column: day, max_age: 11h, timezone: Asia/Tokyo}
    - {kind: freshness, name: e, column: text, max_age: 3h, timezone: Asia/Tokyo}
    - {kind: freshness, name: f, column: wall, max_age: 3h}
    - {kind: row_count, min: 1, filter: id > 1}
  counts: [[1, 0, pass], [1, 1, warn], [1, 0, pass], [1, 1, warn], [1, 0, pass], [1, 1, warn], [0, 1, warn]]

- name: patterns mean the same on every engine
  table: SELECT * FROM VALUES (1, '12'), (2, '١٢'), (3, '12\n'), (4, '1\r'), (5, 'é1') t(id, s)
  suite: {defaults: {action: warn}}
  rules:
    - {kind: matches, name: a, column: s, pattern: '\d+'}
    - {kind: matches, name: b, column: s, pattern: '^\d\d$', partial: true}
    - {kind: matches, name: c, column: s, pattern: '^..$'}
    - {kind: matches, name: d, column: s, pattern: '[\w]+'}
    - {kind: expression, name: e, sql: "s RLIKE '^\\\\d+$'"}
    - {kind: matches, name: f, column: id, pattern: '[1-3]'}
  counts: [[5, 4, warn], [5, 3, warn], [5, 2, warn], [5, 4, warn], [5, 2, warn], [5, 2, warn]]

- name: look-around works on Apache Spark and is refused by name on Sail
  table: SELECT * FROM VALUES (1, 'ab'), (2, 'xb') t(id, s)
  rules: [{kind: matches, name: no_x, column: s, pattern: '(?!x).*'}]
  counts: [[2, 1, drop]]
  sail: {refused: [no_x, sail, '(?!']}

- name: keys of different types are compared by value
  ansi: true
  table: SELECT * FROM VALUES (1, '7', 7.0D), (2, '7.4', 7.4D), (3, 'x', double('NaN')), (4, '9007199254740993', NULL) t(id, s, d)
  references: {known: 'SELECT * FROM VALUES (7L), (9007199254740992L) t(k)'}
  rules:
    - {kind: exists_in, column: s, reference: known, reference_columns: [k]}
    - {kind: exists_in, column: d, reference: known, reference_columns: [k]}
  counts: [[4, 3, drop], [4, 2, drop]]
  dropped: [2, 3, 4]

- name: each element of an array is looked up
  table: SELECT * FROM VALUES (1, array(1, 2)), (2, array(1, 9, 9)), (3, array()), (4, NULL), (5, array(1, NULL)) t(id, tags)
  references: {known: 'SELECT * FROM VALUES (1), (2) t(tags)'}
  rules:
    - {kind: exists_in, name: a, column: tags, reference: known, elements: true}
    - {kind: exists_in, name: b, column: tags, reference: known, elements: true, nulls: fail, action: warn}
  counts: [[5, 1, drop], [5, 3, warn]]
  dropped: [2]

- name: the survivor ignores a rule that stays within its coverage
  table: SELECT * FROM VALUES (1, 7, 9), (2, 7, 1), (3, 8, 1) t(id, k, parent)
  references: {known: SELECT 1 parent}
  rules: [{kind: unique, column: k}, {kind: exists_in, column: parent, reference: known, coverage: 0.5}]
  counts: [[3, 1, drop], [3, 1, pass]]
  dropped: [2]

- name: two unique rules drop the same copy where they can
  table: SELECT * FROM VALUES (1, 'a', 'x', map(1, 2)), (2, 'a', 'x', map(1, 3)), (3, 'b', 'y', NULL) t(id, k, j, m)
  rules: [{kind: unique, column: k}, {kind: unique, column: j, order_by: [id desc]}]
  counts: [[3, 1, drop], [3, 1, drop]]
  dropped: [1]

- name: zero and minus zero are one key, and so are two NaN
  table: SELECT * FROM VALUES (1, 0D), (2, double('-0.0')), (3, double('NaN')), (4, double('NaN')) t(id, x)
  rules: [{kind: unique, column: x}]
  counts: [[4, 2, drop]]

- name: computed columns build on each other, and shadow in any case
  table: SELECT * FROM VALUES (1, 2, ' a '), (2, 5, ' ') t(id, qty, Name)
  suite: {computed: {name: "nullif(trim(name), '')", twice: qty * 2, share: 'twice / (SELECT sum(twice) FROM {{ self }})'}}
  rules: [{kind: not_null, column: NAME}, {kind: range, column: share, max: 0.5}]
  counts: [[2, 1, drop], [2, 1, drop]]
  dropped: [2]

- name: halt_above outranks coverage
  table: SELECT id, IF(id < 2, NULL, 1) v FROM range(10)
  rules: [{kind: not_null, column: v, coverage: 0.5, halt_above: 10%, action: warn}]
  counts: [[10, 2, halt]]
