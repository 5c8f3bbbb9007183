site_name: airflow-provider-dq
strict: true
use_directory_urls: false  # so that the pages also open from a disk, although the search needs a server
dev_addr: 127.0.0.1:8000

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # the theme's fonts would come from the internet
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]

plugins:
  - search:
      # Also at punctuation, so that a name is found inside code. Not at _, so that max_dropped stays one word.
      separator: '[\s\-.,:=/()\[\]{}"]+'

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

nav:
  - Overview: index.md
  - Tutorial: tutorial.md
  - "Guides: rules":
      - rules.md
      - rules-as-code.md
      - importing.md
      - backtests.md
      - repairs.md
  - "Guides: loading":
      - operators.md
      - audits.md
      - spark-jobs.md
      - sources-and-targets.md
      - table-formats.md
      - daily-loads.md
  - "Guides: operating":
      - halts.md
      - batches.md
      - replay.md
      - monitoring.md
      - watch.md
      - retention.md
      - deployment.md
      - clusters.md
  - Reference:
      - Suite keys and locations: reference/suites.md
      - Rule kinds: reference/kinds.md
      - Gates, operators and settings: reference/airflow.md
      - Python API: reference/python.md
      - Commands: reference/commands.md
      - The report: reference/report.md
      - reference/values.md
      - reference/guarantees.md
  - Internals:
      - architecture.md
      - performance.md
