site_name: gpuensemble
theme:
  name: readthedocs
  highlightjs: false
exclude_docs: "*.py*"
nav:
  - index.md
  - Models: [choosing.md, auto-ensemble.md, categories.md, boosting.md, losses.md, ensembles.md, intervals.md, outliers.md, evaluation.md, explaining.md, plots.md]
  - Moving here: [moving.md, scikit-learn.md]
  - Running: [devices.md, distributed.md, command-line.md, profiling.md, performance.md]
  - Shipping: [model-files.md, export.md]
  - Reference: [api.md, architecture.md]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: [docs/runtime_docstrings.py]
            docstring_style: numpy
            docstring_options: { warnings: false }
            docstring_section_style: list
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false
            filters: ["!^_"]
