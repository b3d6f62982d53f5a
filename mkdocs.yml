site_name: Bandwise
site_description: Hyperspectral image classification with an honest accuracy report
theme:
  name: readthedocs
  highlightjs: false
validation:
  omitted_files: warn
  anchors: warn
nav:
  - index.md
  - Guides:
      - first-map.md
      - report.md
      - labelling.md
      - survey.md
      - laboratory.md
      - next-flight.md
      - accuracy.md
      - areas.md
      - tables.md
      - large-scenes.md
      - studies.md
      - adding-a-network.md
      - export.md
  - Reference:
      - commands.md
      - api.md
      - cubes.md
      - products.md
      - labels.md
      - prepare.md
      - datasets.md
      - outputs.md
      - study-file.md
      - model-file.md
  - Models:
      - models/index.md
      - models/auto.md
      - models/hybridsn.md
      - models/convvitmamba.md
      - models/vp-hype.md
      - models/baselines.md
      - models/training.md
  - Measurements:
      - performance.md
  - Contributing:
      - architecture.md
      - fast-inference.md
