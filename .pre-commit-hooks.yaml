- id: airflow-dq-lint
  name: airflow-dq lint
  description: Reports the problems of data-quality suites, without Spark.
  entry: airflow-dq lint
  language: python
  files: (^|/)rules/.*\.(ya?ml|json)$
