# The keys are those of cases.yaml.
- name: invisible characters and curly quotes are no email, and an underscore is fine in a host
  table: >
    SELECT * FROM VALUES (1, 'a@example.com\u200b', 'https://my_host.example.com/a'),
    (2, 'a@example.com\u3000', 'gs://my_bucket/k'), (3, 'a\u2009b@example.com', 'https://example.com/\u200b'),
    (4, '\u201ca@example.com\u201d', 'https://example.com/it\u2019s'), (5, 'a\u00adb@example.com', 'https://_x.org'),
    (6, 'o\u2019neil@example.com', 'https://a b.org'), (7, 'zoë@münchen.de', 'https://例え.jp/') t(id, mail, link)
  rules:
    - {kind: has_format, column: mail, format: email}
    - {kind: has_format, column: link, format: url}
  counts: [[7, 6, drop], [7, 2, drop]]

- name: a date format means the same on every engine
  table: >
    SELECT * FROM VALUES ('2021-10-05 07:00:00', 'Sep 5, 2021', '31.12.99 12:00 AM +01:00', '1e60'),
    ('2021-10-05 12:00:00', 'SEPTEMBER 5, 2021', '29.02.23 01:00 PM Z', '1e-60'),
    ('2021-10-05 13:00:00', 'June 31, 2021', '29.02.24 01:00 PM Z', '16777217'),
    ('2021-10-05 00:00:00', 'May 1, 2021', '29.02.24 01:00 PM +25:00', '0.1') t(a, b, c, f)
  rules:
    - {kind: parses_as, column: a, format: 'yyyy-MM-dd hh:mm:ss'}
    - {kind: parses_as, column: b, format: 'MMMM d, yyyy'}
    - {kind: parses_as, column: c, format: 'dd.MM.yy hh:mm a XXX'}
    - {kind: parses_as, column: f, type: float}
  counts: [[4, 2, drop], [4, 2, drop], [4, 2, drop], [4, 3, drop]]

- name: no gaps where the clocks change
  table: >
    SELECT g, CAST(t AS TIMESTAMP_NTZ) t FROM VALUES
    ('both', '2026-11-01 00:00'), ('both', '2026-11-01 01:00'), ('both', '2026-11-01 01:00'), ('both', '2026-11-01 02:00'),
    ('one', '2026-11-01 00:00'), ('one', '2026-11-01 01:00'), ('one', '2026-11-01 02:00'),
    ('late', '2026-11-01 01:00'), ('late', '2026-11-01 02:00'),
    ('spring', '2026-03-08 01:00'), ('spring', '2026-03-08 03:00'),
    ('six', '2026-10-31 18:00'), ('six', '2026-11-01 00:00'), ('six', '2026-11-01 06:00'), ('six', '2026-11-01 12:00') v(g, t)
  now: '2026-07-01'
  suite: {defaults: {action: warn}}
  rules:
    - {kind: no_gaps, name: hours, column: t, every: 1h, timezone: America/New_York, filter: "g <> 'six'", per: g}
    - {kind: no_gaps, name: six, column: t, every: 6h, timezone: America/New_York, filter: "g = 'six'"}
  counts: [[11, 1, warn], [4, 0, pass]]
  says: ['"groups_failed": 1', "the first being 2026-11-01T01:00:00-05:00"]

- name: sums are exact in any order, and do not overflow
  table: >
    SELECT v, big, CAST(wide AS DECIMAL(38, 0)) wide, CAST(v AS FLOAT) f, text FROM VALUES
    (0.1D, 1e308D, repeat('9', 38), '1e-30'), (0.2D, 1e308D, repeat('9', 38), '1e30'), (-0.3D, 1D / 3, '2', '-1e30')
    t(v, big, wide, text)
  references: {r: "SELECT * FROM VALUES (-0.3D, 1e308D), (0.2D, 0.3333333333333334D), (0.1D, 1e308D) t(v, big)"}
  suite: {defaults: {action: warn}}
  rules:
    - {kind: reconciles, function: sum, column: v, reference: r}
    - {kind: aggregate, function: sum, column: f, min: 0, max: 0}
    - {kind: reconciles, function: sum, column: big, reference: r}
    - {kind: aggregate, function: sum, column: wide, min: 0}
    - {kind: aggregate, function: sum, column: text, greater_than: 0}
  counts: [[3, 0, pass], [3, 0, pass], [3, 1, warn], [3, 0, pass], [3, 0, pass]]
  observed: [0, 0, "2e+308", 200000000000000000000000000000000000000, 1.0e-30]

- name: maps, structs and variants are equal by what they hold
  table: >
    SELECT * FROM VALUES
    (map('a', 1, 'b', 2), named_struct('x', 1, 'y', array(0D)), map('b', 2.0, 'a', 1.0), '{"a":1,"b":[2]}'),
    (map('b', 2, 'a', 1), named_struct('x', 1, 'y', array(-0D)), map('a', 1.5, 'b', 2.0), '{"b":[2],"a":1}'),
    (map('a', NULL), named_struct('x', NULL, 'y', array(1D)), map('a":null,"b', 1.0), '1') t(m, s, other, json)
  references:
    r: >
      SELECT *, parse_json(json) AS v FROM VALUES
      (map('b', 2L, 'a', 1L), named_struct('Y', array(0.0), 'X', 1D), '{"a":1,"b":[2]}'),
      (map('b', 2L, 'a', 1L), named_struct('Y', array(0.0), 'X', 1D), '{"a":1,"b":[2]}'),
      (map('a', NULL), named_struct('Y', array(1.0), 'X', 0.5D), '"1"') t(m, s, json)
  suite: {defaults: {action: warn}, computed: {v: parse_json(json)}}
  rules:
    - {kind: same_rows, name: maps, columns: [m], reference: r}
    - {kind: same_rows, name: structs, columns: [s], reference: r}
    - {kind: exists_in, column: v, reference: r}
    - {kind: unique, columns: [m, s, v]}
    - {kind: compare, columns: [m, other], relation: "="}
    - {kind: aggregate, function: count, column: m, min: 3}
    - {kind: aggregate, function: distinct_count, column: v, max: 2}
    - {kind: reconciles, function: count, reference: r, per: [m]}
  counts: [[3, 0, pass], [3, 1, warn], [3, 1, warn], [3, 1, warn], [3, 2, warn], [3, 0, pass], [3, 0, pass], [3, 0, pass]]

- name: the hour that occurs twice makes two groups
  zone: America/New_York
  table: SELECT * FROM VALUES (TIMESTAMP '2026-11-01 05:30:00Z'), (TIMESTAMP '2026-11-01 06:30:00Z') t(at)
  rules: [{kind: row_count, max: 1, per: at, action: warn}]
  counts: [[2, 0, pass]]

- name: schema sees the length of text
  table: SELECT * FROM VALUES ('abc'), ('abcd') t(v)
  suite: {defaults: {action: warn}}
  rules:
    - {kind: schema, name: short, columns: {v: varchar(3)}}
    - {kind: schema, name: long, columns: {v: varchar(4)}}
  counts: [[2, 1, warn], [2, 0, pass]]
  says: [v is longer than varchar(3) allows in 1 row]
