site_name: detmap
site_description: Exact, fast evaluation of object detectors and classifiers
site_dir: build/site
strict: true
use_directory_urls: false  # so that the site also opens from a folder, without a server
watch: [README.md, CHANGELOG.md, CONTRIBUTING.md, detmap]

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # web fonts would come from the network
  features: [content.code.copy, navigation.footer, navigation.sections, navigation.tabs, search.highlight]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default, primary: custom }
    - { media: "(prefers-color-scheme: dark)", scheme: slate, primary: custom }
extra_css: [site.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true }

hooks: [scripts/docs/hooks.py]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_options: { returns_multiple_items: false, returns_named_value: false, warn_missing_types: false }
            extensions: [scripts/docs/docstrings.py]
            filters: ["!^_"]
            inherited_members: true
            line_length: 100
            members_order: source
            separate_signature: true
            show_bases: false
            show_labels: false
            show_overloads: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
            docstring_section_style: list

nav:
  - Home: index.md
  - Tasks:
      - Score:
          - installing.md
          - after-training.md
          - yolo.md
          - masks-and-keypoints.md
          - training-loop.md
          - recipes.md
          - switching-from-pycocotools.md
      - Understand:
          - analysis.md
          - slices.md
          - report.md
          - comparing.md
          - explain.md
      - Work with labels:
          - labels.md
          - convert.md
      - Classifiers, folds and competitions:
          - classification.md
          - folds.md
          - leaderboard.md
  - Metrics: measures.md
  - Reference:
      - Overview: reference/README.md
      - Interfaces:
          - reference/commands.md
          - reference/output.md
          - reference/evaluator.md
          - reference/drop-ins.md
      - Input:
          - reference/formats.md
          - reference/yolo.md
          - reference/label-tools.md
          - reference/shapes.md
          - reference/input-checks.md
          - reference/conversion.md
          - reference/limits.md
      - Protocols:
          - reference/protocols.md
          - reference/protocol-files.md
          - reference/kitti.md
          - reference/faces-people-and-drones.md
      - Methods:
          - reference/analysis.md
          - reference/comparisons.md
          - reference/labels.md
          - reference/report.md
          - reference/classification.md
          - reference/folds.md
          - reference/competitions.md
  - Python API:
      - api/detmap.md
      - api/analysis.md
      - api/report.md
      - api/classification.md
      - api/coco.md
      - api/leaderboard.md
  - Project:
      - benchmarks.md
      - verification.md
      - platforms.md
      - architecture.md
      - contributing.md
      - changelog.md
