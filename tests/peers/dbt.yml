version: 2
sources:
  - name: shop
    schema: main
    config: {loaded_at_field: placed, freshness: {error_after: {count: 5, period: day}}}
    tables:
      - name: orders
        config: {freshness: {warn_after: {count: 1, period: day}}}
        data_tests:
          - dbt_utils.unique_combination_of_columns: {name: c0, arguments: {combination_of_columns: [id, line]}}
          - dbt_utils.unique_combination_of_columns: {name: c1, arguments: {combination_of_columns: [id, line]}, config: {error_if: ">1"}}
          - dbt_utils.expression_is_true: {name: c2, arguments: {expression: "qty <= cap"}}
          - dbt_utils.expression_is_true: {name: c3, arguments: {expression: "qty <= cap"}, config: {where: "status = 'paid'", error_if: ">=2", warn_if: ">=2"}}
          - dbt_utils.equal_rowcount: {name: c4, arguments: {compare_model: "source('shop', 'earlier')"}}
          - dbt_utils.equal_rowcount: {name: c5, arguments: {compare_model: "source('shop', 'earlier')", group_by_columns: [status]}}
          - dbt_utils.equality: {name: c6, arguments: {compare_model: "source('shop', 'earlier')"}}
          - dbt_utils.equality: {name: c7, arguments: {compare_model: "source('shop', 'earlier')", compare_columns: [line, status]}}
          - dbt_utils.equality: {name: c8, arguments: {compare_model: "source('shop', 'earlier')", precision: 2}}
          - dbt_utils.recency: {name: c9, arguments: {field: placed, datepart: day, interval: 1}}
          - dbt_utils.recency: {name: c10, arguments: {field: placed, datepart: hour, interval: 12, group_by_columns: [status]}}
          - dbt_utils.recency: {name: c11, arguments: {field: placed, datepart: month, interval: 1}}
          - dbt_expectations.expect_compound_columns_to_be_unique: {name: c12, arguments: {column_list: [id, line]}}
          - dbt_expectations.expect_compound_columns_to_be_unique: {name: c13, arguments: {column_list: [id, line], ignore_row_if: any_value_is_missing}}
          - dbt_expectations.expect_compound_columns_to_be_unique: {name: c14, arguments: {column_list: [id, line]}, config: {error_if: ">1"}}
          - dbt_expectations.expect_table_row_count_to_be_between: {name: c15, arguments: {min_value: 1, max_value: 20}}
          - dbt_expectations.expect_table_row_count_to_be_between: {name: c16, arguments: {min_value: 3, max_value: 22, strictly: true}}
          - dbt_expectations.expect_table_row_count_to_be_between: {name: c17, arguments: {min_value: 4, group_by: [status]}}
          - unique: {name: c18, arguments: {column_name: "id || status"}}
        columns:
          - name: id
            data_tests:
              - unique: {name: c19}
              - unique: {name: c20, config: {error_if: ">1"}}
              - unique: {name: c21, config: {severity: warn, warn_if: ">1", where: "qty > 0"}}
              - not_null: {name: c22}
              - not_null: {name: c23, config: {error_if: ">2"}}
              - not_null: {name: c24, config: {error_if: "=2"}}
              - dbt_expectations.expect_column_values_to_be_unique: {name: c25, arguments: {row_condition: "line = 1"}}
              - dbt_expectations.expect_column_values_to_not_be_null: {name: c26}
          - name: status
            data_tests:
              - accepted_values: {name: c27, arguments: {values: [paid, open]}}
              - accepted_values: {name: c28, arguments: {values: [paid, open, "it''s"]}, config: {error_if: ">1"}}
              - accepted_values: {name: c29, arguments: {values: ["'paid'", "'open'"], quote: false}}
              - accepted_values: {name: c30, arguments: {values: ["lower('PAID')"], quote: false}}
              - dbt_utils.not_accepted_values: {name: c31, arguments: {values: [lost, n/a]}}
              - dbt_utils.not_constant: {name: c32}
              - dbt_utils.at_least_one: {name: c33}
              - dbt_utils.not_empty_string: {name: c34, arguments: {trim_whitespace: false}}
              - dbt_utils.not_null_proportion: {name: c35, arguments: {at_least: 0.95}}
              - dbt_utils.not_null_proportion: {name: c36, arguments: {at_least: 0.5, at_most: 0.9}}
              - dbt_expectations.expect_column_values_to_be_in_set: {name: c37, arguments: {value_set: [paid, open, lost, '', n/a, "it''s"]}}
              - dbt_expectations.expect_column_values_to_not_be_in_set: {name: c38, arguments: {value_set: [lost, '']}}
          - name: code
            data_tests:
              - dbt_utils.not_empty_string: {name: c39}
              - dbt_expectations.expect_column_value_lengths_to_be_between: {name: c40, arguments: {min_value: 2, max_value: 3}}
              - dbt_expectations.expect_column_values_to_match_regex: {name: c41, arguments: {regex: '^\w+$'}}
              - dbt_expectations.expect_column_values_to_not_match_regex: {name: c42, arguments: {regex: '\\w'}}
              - dbt_expectations.expect_column_values_to_match_regex: {name: c43, arguments: {regex: ab, flags: i}}
          - name: qty
            data_tests:
              - accepted_values: {name: c44, arguments: {values: [1, 2, 3, 4, 5]}}
              - accepted_values: {name: c45, arguments: {values: [1, 2, 3, 4, 5, 0], quote: false}}
              - dbt_utils.accepted_range: {name: c46, arguments: {min_value: 0, max_value: 99, inclusive: false}}
              - dbt_utils.accepted_range: {name: c47, arguments: {min_value: 0, max_value: cap}}
              - dbt_utils.expression_is_true: {name: c48, arguments: {expression: "> 0"}, config: {severity: warn}}
              - dbt_utils.not_constant: {name: c49, arguments: {group_by_columns: [status]}}
              - dbt_utils.at_least_one: {name: c50, arguments: {group_by_columns: [status]}}
              - dbt_utils.not_null_proportion: {name: c51, arguments: {at_least: 0.9, group_by_columns: [status]}}
              - dbt_expectations.expect_column_values_to_be_between: {name: c52, arguments: {min_value: 1, max_value: 5}, config: {error_if: ">2"}}
              - dbt_expectations.expect_column_sum_to_be_between: {name: c53, arguments: {min_value: 50, max_value: 70}}
              - dbt_expectations.expect_column_sum_to_be_between: {name: c54, arguments: {max_value: 40, group_by: [status]}}
              - dbt_expectations.expect_column_mean_to_be_between: {name: c55, arguments: {min_value: 2.5, max_value: 4}}
              - dbt_expectations.expect_column_min_to_be_between: {name: c56, arguments: {min_value: 0, strictly: true}}
              - dbt_expectations.expect_column_max_to_be_between: {name: c57, arguments: {max_value: 5, group_by: [status]}}
          - name: placed
            data_tests:
              - dbt_utils.accepted_range: {name: c58, arguments: {max_value: "'2020-01-01'"}}
          - name: customer
            data_tests:
              - relationships: {name: c59, arguments: {to: "source('shop', 'customers')", field: id}}
              - relationships: {name: c60, arguments: {to: "source('shop', 'customers')", field: id}, config: {error_if: ">3", warn_if: ">1"}}
