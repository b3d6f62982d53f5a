site_name: Bandwise
site_description: Hyperspectral image classification with an honest accuracy report
theme:
  name: readthedocs
  highlightjs: false
validation:
  omitted_files: warn
  anchors: warn
exclude_docs: |
  *.py
  __pycache__
nav:
  - index.md
  - Guides:
      - first-map.md
      - labelling.md
      - survey.md
      - laboratory.md
      - studies.md
      - library.md
      - next-flight.md
      - areas.md
  - Results:
      - accuracy.md
      - report.md
      - outputs.md
      - tables.md
      - performance.md
  - Reference:
      - commands.md
      - api.md
      - cubes.md
      - labels.md
      - campaigns.md
      - prepare.md
      - datasets.md
      - large-scenes.md
      - study-file.md
      - model-file.md
      - export.md
  - Models:
      - models/index.md
      - models/auto.md
      - models/hybridsn.md
      - models/convvitmamba.md
      - models/vp-hype.md
      - models/baselines.md
      - models/training.md
  - Extending:
      - adding-a-network.md
      - fast-inference.md
      - architecture.md
