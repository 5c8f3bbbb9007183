version: 2
models:
  - name: orders
    description: '{{ doc("orders") }}'
    data_tests:
      - dbt_utils.unique_combination_of_columns: {combination_of_columns: [id, status]}
      - dbt_utils.expression_is_true: {name: small, expression: "amount < 100", config: {where: "id > 1"}}
      - dbt_utils.equal_rowcount: {compare_model: "source('shop', 'customers')"}
      - unique: {column_name: "id || status"}
    constraints: [{type: primary_key, columns: [id]}]
    columns:
      - name: id
        data_type: int8
        tests: [unique, not_null, my_own_test]
      - name: status
        data_tests:
          - accepted_values: {arguments: {values: [paid, "NO"]}, config: {severity: warn, tags: [a]}}
          - not_null: {config: {error_if: ">10"}}
          - accepted_values: {values: "{{ var('statuses') }}"}
          - unique: {config: {enabled: false}}
      - name: customer
        data_tests: [{test_name: relationships, to: "source('shop', 'customers')", field: code}]
      - name: amount
        data_tests:
          - dbt_utils.accepted_range: {min_value: 0, inclusive: false}
          - dbt_utils.expression_is_true: {expression: ">= 5"}
          - dbt_expectations.expect_column_sum_to_be_between: {max_value: 10, group_by: [status]}
          - dbt_expectations.expect_column_values_to_match_regex: {regex: a, flags: i}
sources:
  - name: shop
    loaded_at_field: at
    config: {freshness: {warn_after: {count: 12, period: hour}, error_after: {count: 9, period: day}}}
    tables: [{name: events}]
