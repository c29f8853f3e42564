name: ood-chameleon
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pytorch-cpu
  - torchvision
  - jupyterlab
  - ipywidgets
  - pip
  - pip:
      - -e .[dev]
