site_name: kernelmethods
theme:
  name: readthedocs
  highlightjs: false
markdown_extensions:
  - tables
  - pymdownx.highlight: {noclasses: true}
  - pymdownx.superfences
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}
            force_inspection: true
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            heading_level: 3
validation:
  anchors: warn
  omitted_files: warn
nav:
  - Choosing a model: index.md
  - Kernels: kernels.md
  - Support vector machines: svm.md
  - Regularization networks: networks.md
  - Inversion: inversion.md
  - Selection: selection.md
  - Densities: densities.md
  - The bootstrap and modes: bootstrap.md
  - Figures and experiments: figures.md
  - The command line and files: files.md
  - Moving from other libraries: moving.md
  - Large data, GPUs and clusters: scale.md
  - Benchmarks: benchmarks.md
  - Design: design.md
  - API reference: api.md
