name: GPU
# Never for pull requests: they would run strangers' code on our machine.
on:
  push:
    branches: [main]
  workflow_dispatch:
permissions:
  contents: read
jobs:
  pack:
    if: vars.GPU_RUNNER == 'true'
    runs-on: ubuntu-24.04
    # The programs run wherever glibc is at least as new as here.
    container: rust:1.100-bookworm
    steps:
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
      - run: apt-get update && apt-get install -y python3-pip
      - run: .ci/gpu-suite --cuda 12.1,12.4,12.9,13.0,13.5 --bundle gpu.tar.xz
      - uses: actions/upload-artifact@v6
        with:
          name: gpu-suite
          path: gpu.tar.xz
  run:
    needs: pack
    runs-on: [self-hosted, linux, gpu]
    steps:
      - uses: actions/download-artifact@v7
        with:
          name: gpu-suite
      - run: rm -rf cuda-bundle && tar -xf gpu.tar.xz && cuda-bundle/run --format markdown >>"$GITHUB_STEP_SUMMARY"
