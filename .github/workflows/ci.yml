name: CI
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  all:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        script: [run, slow]
    container:
      image: rust:1.95-bookworm
      # Two tests mount a file system.
      options: --privileged
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup component add clippy rustfmt && apt-get update && apt-get install -y python3-pip
      - run: bash .ci/${{ matrix.script }}

  matrix:
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        cuda: ["12.1", "12.4", "12.9", "13.0", "13.5"]
    env:
      CUDA: ${{ matrix.cuda }}
    steps:
      - uses: actions/checkout@v4
      - run: sudo apt-get update && sudo apt-get install -y g++-12 g++-14 clang-14 clang-19
      - uses: ./.github/actions/setup-cuda
        with:
          version: ${{ matrix.cuda }}
      - run: >-
          cargo-cuda matrix --cuda "$CUDA" --host g++-12,g++-14,clang++-14,clang++-19 --format markdown
          test -p matrix-mul -p printf -p launcher-tests --lib --test generated >>"$GITHUB_STEP_SUMMARY"

  debian-11-8:
    runs-on: ubuntu-latest
    container: rust:1.95-bookworm
    steps:
      - uses: actions/checkout@v4
      - run: apt-get update && apt-get install -y g++-11 clang-14 libclang1-14
      - run: .ci/debian-toolkit /opt/debian && echo /opt/debian/usr/bin >>"$GITHUB_PATH"
      - run: >-
          cargo cuda matrix --cuda 11.8 --host g++-11,g++-12,clang++-14 --format markdown
          test -p matrix-mul -p printf -p launcher-tests --lib --test generated >>"$GITHUB_STEP_SUMMARY"
