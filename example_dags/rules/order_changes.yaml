name: order_changes
source:
  path: ../data/orders/2026-03-02.csv
  schema: order_id INT, amount DECIMAL(9,2), updated_at TIMESTAMP
key: [order_id]
rules:
  # A merge can place no row without these two.
  - {kind: not_null, name: can_be_merged, columns: [order_id, updated_at], action: drop}
  - {kind: range, name: amount_positive, column: amount, greater_than: 0, action: drop}
  - {kind: in_set, name: op_known, column: op, values: [I, U, D], action: halt}
