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
    runs-on: ubuntu-22.04
    steps:
      - uses: actions/checkout@v4
      - run: .ci/gpu-suite --cuda 12.1,12.4,12.9,13.0,13.5 --bundle gpu.tar.xz
      - uses: actions/upload-artifact@v4
        with:
          name: gpu-suite
          path: gpu.tar.xz
  run:
    needs: pack
    runs-on: [self-hosted, linux, gpu]
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: gpu-suite
      - run: rm -rf cuda-bundle && tar -xf gpu.tar.xz && cuda-bundle/run --format markdown >>"$GITHUB_STEP_SUMMARY"
