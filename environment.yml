# From the checkout: conda env create -f environment.yml && conda activate mbrl-book
name: mbrl-book
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14
  - pip
  - pip:
      - -r requirements.lock
      - jupyterlab
      - -e .
