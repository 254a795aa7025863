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
    timeout-minutes: 120
    steps:
      - name: Make room for the toolchain
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - name: Get nvcc, which compiles without a GPU
        run: |
          micromamba create -y -p "$HOME/cuda" -c conda-forge cuda-nvcc=13.0 cuda-cudart-static cuda-cccl gxx_linux-64=12
          mkdir "$HOME/nvcc" && printf '#!/bin/sh\nexec "$HOME/cuda/bin/nvcc" "$@"\n' >"$HOME/nvcc/nvcc"
          chmod +x "$HOME/nvcc/nvcc" && echo "$HOME/nvcc" >>"$GITHUB_PATH"
      - run: bash .ci/run
      - run: scripts/wheel
      - uses: actions/upload-artifact@v4
        with:
          name: wheel
          path: dist/*.whl
