format: jb-book
root: book/intro
parts:
  - caption: Long rollouts (Wissmann et al.)
    chapters:
      - file: notebooks/01_world_model
      - file: notebooks/02_blind_vs_informed
      - file: notebooks/03_fqe_vs_mbro
      - file: notebooks/04_bsf_nfq
  - caption: Short rollouts (Liu et al.)
    chapters:
      - file: notebooks/05_mbpo
      - file: notebooks/06_baselines
      - file: notebooks/07_ablations
  - caption: Beyond the papers
    chapters:
      - file: notebooks/08_when_to_trust
      - file: notebooks/09_beyond_mbpo
      - file: notebooks/10_your_own_data
  - caption: Manual
    chapters:
      - file: book/running
      - file: book/your_log
      - file: book/extending
      - file: book/stored_runs
      - file: book/api
      - file: book/speed
      - file: book/bibliography
