models:
- name: orders
  config: {alias: orders_v2}
  columns:
  - {name: Price (EUR), quote: true, tests: [not_null: {name: quoted}, dbt_utils.expression_is_true: {name: pasted, expression: "> 1"}]}
  - {name: order, tests: [dbt_utils.expression_is_true: {name: keyword, expression: "<> 'c' -- why"}]}
  - name: id
    tests:
    - accepted_values: {name: apostrophe, values: [0], config: {where: "place = 'Land''s End' -- one"}}
    - accepted_values: {name: alias, values: [0], config: {where: 'orders_v2."Price (EUR)" > 0'}}
  - {name: address.country, tests: [unique: {name: nested, config: {error_if: ">1", warn_if: ">1"}}]}
  tests:
  - dbt_utils.unique_combination_of_columns: {name: clash_1, combination_of_columns: [address.country, result]}
  - dbt_utils.unique_combination_of_columns: {name: clash_2, combination_of_columns: [flat.country, result]}
  - dbt_utils.at_least_one: {name: groups, column_name: place, group_by_columns: [address.country, result]}
  - dbt_utils.equal_rowcount: {name: counts, compare_model: "ref('target')", group_by_columns: [result]}
