name: ci
on:
  push:
    branches: [main]
  pull_request:
  workflow_call:
permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          # The upgrade test builds the last release from the history.
          fetch-depth: 0
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
      - name: Install Rust
        run: rustup default "$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)"
      # The tests' own node needs cgroup v1, which these machines lack.
      - name: Start a cluster
        run: |
          kind create cluster --image kindest/node:v1.34.0 --kubeconfig "$RUNNER_TEMP/kind.yaml" --wait 5m --config - <<END
          apiVersion: kind.x-k8s.io/v1alpha4
          kind: Cluster
          # By default a changed ConfigMap can take as long to reach a Pod as the tests wait.
          kubeadmConfigPatches:
            - |
              kind: KubeletConfiguration
              syncFrequency: 5s
          END
      # Root may install Debian packages. In a user namespace it has only others' rights to this user's files.
      - name: Run everything
        run: |
          chmod o+x "$HOME"
          sudo --preserve-env env "PATH=$PATH" .ci/run
        env:
          TEST_KUBECONFIG: ${{ runner.temp }}/kind.yaml
          TEST_LOAD_IMAGE: kind load image-archive
