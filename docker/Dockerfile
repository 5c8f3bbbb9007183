# One image for Airflow and Spark, so that driver and executors have the same Spark and Python.
FROM python:3.11-slim-bookworm

RUN apt-get update \
    && apt-get install --yes --no-install-recommends openjdk-17-jre-headless procps \
    && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml constraints.txt README.md LICENSE /src/
COPY airflow_dq /src/airflow_dq
RUN pip install --no-cache-dir --constraint /src/constraints.txt /src 'apache-airflow[postgres]'

RUN useradd --create-home airflow && mkdir /data && chown airflow /data
USER airflow
ENV SPARK_HOME=/usr/local/lib/python3.11/site-packages/pyspark
