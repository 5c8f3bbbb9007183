"""Settings that make Apache Spark cheap on tiny data."""

# Most of a short life goes on loading, verifying and compiling classes.
QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote"
# For a session that runs thousands of queries on a few rows each. None of these changes a plan or a result.
FEW_ROWS = {
    "spark.driver.extraJavaOptions": f"{QUICK_JVM} -XX:ReservedCodeCacheSize=256m -Xms1g -XX:MetaspaceSize=512m",
    # Or each task asks the driver for every class that the compiler of its code looks for.
    "spark.sql.artifact.isolation.enabled": "false",
    "spark.sql.codegen.cache.maxEntries": "2000",
    "spark.sql.codegen.useIdInClassName": "false",
    # Each task clears a page, which would have up to 64 MB.
    "spark.buffer.pageSize": "1m",
    "spark.broadcast.compress": "false",
    "spark.shuffle.compress": "false",
    "spark.ui.showConsoleProgress": "false",
    # Even without its pages, Spark keeps the plans and metrics of past queries.
    "spark.sql.ui.explainMode": "simple",
    "spark.sql.ui.retainedExecutions": "10",
    # Or the SQL parser's cache fills the heap after a few hundred random suites.
    "spark.sql.parser.manageParserCaches": "true",
    "spark.sql.parser.parserDfaCacheFlushRatio": "50",
}
INTERPRETED = {
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.codegen.factoryMode": "NO_CODEGEN",
}
