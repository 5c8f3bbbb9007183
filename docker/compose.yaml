# For trying the example DAGs on one machine. Airflow asks for no login, and listens on loopback only.
name: airflow-provider-dq

x-node: &node
  build: {context: .., dockerfile: docker/Dockerfile}
  # The driver and the executors must see the same files under the same paths.
  volumes:
    - data:/data
    - ../example_dags:/dags:ro

services:
  postgres:
    image: postgres:15
    environment: {POSTGRES_USER: airflow, POSTGRES_PASSWORD: airflow}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, airflow]
      interval: 5s
      retries: 12

  spark-master:
    <<: *node
    command: spark-class org.apache.spark.deploy.master.Master --host spark-master --port 7077
    environment: {SPARK_MASTER_OPTS: -Dspark.master.rest.enabled=false}

  spark-worker:
    <<: *node
    command: >-
      spark-class org.apache.spark.deploy.worker.Worker --cores 2 --memory 2g --work-dir /tmp/spark
      spark://spark-master:7077
    environment: {SPARK_SCALA_VERSION: "2.13"}
    depends_on: [spark-master]

  airflow:
    <<: *node
    command: airflow standalone
    hostname: airflow
    ports: ["127.0.0.1:8080:8080"]
    environment:
      AIRFLOW__CORE__DAGS_FOLDER: /dags
      AIRFLOW__CORE__LOAD_EXAMPLES: "False"
      AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_ALL_ADMINS: "True"
      AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg2://airflow:airflow@postgres/airflow
      AIRFLOW_HOME: /data/airflow  # keeps the history, a SQLite file
      AIRFLOW__DQ__WORK_DIR: /data/work
      AIRFLOW_CONN_SPARK_CLUSTER: '{"conn_type": "spark", "host": "spark://spark-master", "port": 7077}'
      DQ_EXAMPLE_CONN_ID: spark_cluster
      DQ_EXAMPLE_OUTPUT: /data/examples
    depends_on:
      postgres: {condition: service_healthy}
      spark-worker: {condition: service_started}

volumes:
  data:
  postgres:
