name: CI
on:
  push:
    branches: [main]
  pull_request:
  # A new cargo can break us with no change of ours.
  schedule:
    - cron: "17 4 * * 1"
permissions:
  contents: read
jobs:
  all:
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        script: [run, slow, windows]
    container:
      image: rust:1.100-bookworm
      # Two tests mount a file system.
      options: --privileged
    steps:
      - uses: actions/checkout@v5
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
      - uses: actions/checkout@v5
      - run: sudo apt-get update && sudo apt-get install -y g++-12 g++-14 clang-14 clang-19
      - uses: ./.github/actions/setup-cuda
        with:
          version: ${{ matrix.cuda }}
      - run: >-
          cargo-cuda matrix --cuda "$CUDA" --host g++-12,g++-14,clang++-14,clang++-19 --format markdown
          test -p matrix-mul -p printf -p launcher-tests --lib --test generated >>"$GITHUB_STEP_SUMMARY"

  debian-11-8:
    runs-on: ubuntu-24.04
    container: rust:1.100-bookworm
    steps:
      - uses: actions/checkout@v5
      - run: apt-get update && apt-get install -y g++-11 clang-14 libclang1-14
      - run: .ci/debian-toolkit /opt/debian && echo /opt/debian/usr/bin >>"$GITHUB_PATH"
      - run: >-
          cargo cuda matrix --cuda 11.8 --host g++-11,g++-12,clang++-14 --format markdown
          test -p matrix-mul -p printf -p launcher-tests --lib --test generated >>"$GITHUB_STEP_SUMMARY"

  # The image has Visual Studio 2026, which CUDA 13.0 refuses, beside the toolset of 2022.
  windows:
    runs-on: windows-2025
    strategy:
      fail-fast: false
      matrix:
        cuda: ["12.9", "13.0", "13.5"]
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
      - uses: ./.github/actions/setup-cuda
        with:
          version: ${{ matrix.cuda }}
      - run: cargo-cuda doctor
      - run: cargo test -p cuda-build-engine -p cuda-build
      - run: cargo test -p matrix-mul -p printf -p launcher-tests --lib --test generated
      - run: cargo run -p matrix-mul && cargo run -p cupti-trace

  # What cargo is told to watch relies on how it treats links and long paths.
  beta-cargo:
    runs-on: ubuntu-24.04
    env:
      RUSTUP_TOOLCHAIN: beta
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install beta --profile minimal
      - uses: ./.github/actions/setup-cuda
        with:
          version: "13.0"
      - run: cargo test -p end-to-end --test staleness --test renames --test hidden_inputs --test waste
