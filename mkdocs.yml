site_name: spherize
site_description: Deep learning on the sphere
site_dir: build/site
use_directory_urls: false  # so that the pages also open from disk
strict: true
hooks: [docs/hooks.py]
exclude_docs: |
  /hooks.py
  /draw_overview.py
  __pycache__/
not_in_nav: |
  /src/

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # a page loads nothing from other sites
  features: [content.code.copy, navigation.footer, navigation.sections]

markdown_extensions:
  - admonition
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: google
            docstring_options:
              returns_multiple_items: false
              returns_named_value: false
            extensions: [docs/hooks.py:InheritedSignatures]
            filters: ["!^_"]
            heading_level: 2
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - Home: index.md
  - Terms: terms.md
  - Tutorials:
      - Fine-tune in your own loop: tutorial-own-loop.md
      - A folder to a model: tutorial-folder.md
      - A sky from a simulator: tutorial-simulator.md
      - Gallery: gallery.md
  - Manual:
      - Converting: converting.md
      - Training: training.md
      - Data folders: data.md
      - Recipes: recipes.md
      - Networks: networks.md
      - Maps: maps.md
      - Meshes: meshes.md
      - Layers: layers.md
      - Commands: commands.md
      - Python API: api.md
  - Reference:
      - spherize: reference/spherize.md
      - spherize.data: reference/data.md
      - spherize.transforms: reference/transforms.md
      - spherize.nn: reference/nn.md
      - spherize.nn.functional: reference/nn.functional.md
      - spherize.nn.reference: reference/nn.reference.md
      - spherize.metrics: reference/metrics.md
      - spherize.testing: reference/testing.md
      - spherize.demo: reference/demo.md
  - Project:
      - Results: results.md
      - The papers: papers.md
      - Architecture: architecture.md
      - Changelog: CHANGELOG.md
