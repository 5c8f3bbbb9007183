<?xml version="1.0" encoding="UTF-8"?>
<!-- The jars that tests need. `make jars` copies each profile's to .jars/<profile>. The product needs none. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>airflow-provider-dq</groupId>
  <artifactId>test-jars</artifactId>
  <version>0</version>
  <packaging>pom</packaging>

  <profiles>
    <!-- Connectors for Spark 3.5. -->
    <profile>
      <id>spark-3.5</id>
      <dependencies>
        <dependency>
          <groupId>org.apache.iceberg</groupId><artifactId>iceberg-spark-runtime-3.5_2.12</artifactId><version>1.12.0</version>
        </dependency>
        <dependency>
          <groupId>io.delta</groupId><artifactId>delta-spark_2.12</artifactId><version>3.3.3</version>
        </dependency>
        <dependency>
          <groupId>org.apache.spark</groupId><artifactId>spark-avro_2.12</artifactId><version>3.5.10</version>
          <exclusions><exclusion><groupId>*</groupId><artifactId>*</artifactId></exclusion></exclusions>
        </dependency>
      </dependencies>
    </profile>
    <!-- Connectors for Spark 4.0. Iceberg has no build for 4.2. -->
    <profile>
      <id>spark-4.0</id>
      <dependencies>
        <dependency>
          <groupId>org.apache.iceberg</groupId><artifactId>iceberg-spark-runtime-4.0_2.13</artifactId><version>1.12.0</version>
        </dependency>
        <dependency>
          <groupId>io.delta</groupId><artifactId>delta-spark_4.0_2.13</artifactId><version>4.4.1</version>
        </dependency>
      </dependencies>
    </profile>
    <!-- Connectors for Spark 4.2. -->
    <profile>
      <id>spark-4.2</id>
      <dependencies>
        <dependency>
          <groupId>io.delta</groupId><artifactId>delta-spark_4.2_2.13</artifactId><version>4.4.1</version>
        </dependency>
        <dependency>
          <groupId>org.apache.spark</groupId><artifactId>spark-avro_2.13</artifactId><version>4.2.1</version>
          <exclusions><exclusion><groupId>*</groupId><artifactId>*</artifactId></exclusion></exclusions>
        </dependency>
      </dependencies>
    </profile>
    <!-- Spark 4.2's reader for Kafka. -->
    <profile>
      <id>kafka-connector</id>
      <dependencies>
        <dependency>
          <groupId>org.apache.spark</groupId><artifactId>spark-sql-kafka-0-10_2.13</artifactId><version>4.2.1</version>
        </dependency>
      </dependencies>
    </profile>
    <!-- For the Hadoop of Spark 4.2. -->
    <profile>
      <id>s3a</id>
      <dependencies>
        <dependency>
          <groupId>org.apache.hadoop</groupId><artifactId>hadoop-aws</artifactId><version>3.5.0</version>
        </dependency>
      </dependencies>
    </profile>
    <!-- The mini cluster, with HDFS and YARN. -->
    <profile>
      <id>hadoop</id>
      <dependencies>
        <dependency>
          <groupId>org.apache.hadoop</groupId><artifactId>hadoop-client-minicluster</artifactId><version>3.5.0</version>
        </dependency>
        <dependency>
          <groupId>org.apache.hadoop</groupId><artifactId>hadoop-client-api</artifactId><version>3.5.0</version>
        </dependency>
        <dependency>
          <groupId>org.apache.hadoop</groupId><artifactId>hadoop-client-runtime</artifactId><version>3.5.0</version>
        </dependency>
        <dependency>
          <groupId>org.junit.jupiter</groupId><artifactId>junit-jupiter-api</artifactId><version>5.13.3</version>
        </dependency>
        <dependency>
          <groupId>org.slf4j</groupId><artifactId>slf4j-reload4j</artifactId><version>1.7.36</version>
        </dependency>
        <dependency>
          <groupId>org.bouncycastle</groupId><artifactId>bcpkix-jdk18on</artifactId><version>1.82</version>
        </dependency>
        <dependency>
          <groupId>org.apache.commons</groupId><artifactId>commons-lang3</artifactId><version>3.18.0</version>
        </dependency>
      </dependencies>
    </profile>
    <!-- A peer in the benchmarks. Spark has what it depends on. -->
    <profile>
      <id>deequ</id>
      <dependencies>
        <dependency>
          <groupId>com.amazon.deequ</groupId><artifactId>deequ</artifactId><version>2.1.0-spark-3.5</version>
          <exclusions><exclusion><groupId>*</groupId><artifactId>*</artifactId></exclusion></exclusions>
        </dependency>
      </dependencies>
    </profile>
    <!-- The broker. -->
    <profile>
      <id>kafka</id>
      <dependencies>
        <dependency>
          <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>4.1.1</version>
        </dependency>
      </dependencies>
    </profile>
  </profiles>
</project>
