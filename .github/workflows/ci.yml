name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 150
    env:
      PIP_NO_CACHE_DIR: "1"  # or PyTorch's CUDA libraries would be on the disk twice
    steps:
      - name: Make room for the toolchain
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet /usr/local/.ghcup
      - uses: actions/checkout@v4
      - run: scripts/fetch_scans.py
      - uses: mamba-org/setup-micromamba@v2
      - name: Get nvcc, which compiles without a GPU
        run: |
          micromamba create -y -p "$HOME/cuda" -c conda-forge cuda-nvcc=13.0 cuda-cudart-static cuda-cccl gxx_linux-64=12
          mkdir "$HOME/nvcc" && printf '#!/bin/sh\nexec "%s/cuda/bin/nvcc" "$@"\n' "$HOME" >"$HOME/nvcc/nvcc"
          chmod +x "$HOME/nvcc/nvcc" && echo "$HOME/nvcc" >>"$GITHUB_PATH"
      - run: bash .ci/run
      - run: scripts/wheel
      - run: .ci/test-wheel dist/*.whl
      - uses: actions/upload-artifact@v4
        with:
          name: wheel
          path: dist/*.whl
          if-no-files-found: error
