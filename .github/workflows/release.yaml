name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read

jobs:
  ci:
    uses: ./.github/workflows/ci.yaml

  # The crates' build scripts run here, where there is no right to sign or to publish.
  build:
    strategy:
      matrix:
        include:
          - {platform: linux-amd64, runner: ubuntu-24.04}
          - {platform: linux-arm64, runner: ubuntu-24.04}
          - {platform: darwin-amd64, runner: macos-15}
          - {platform: darwin-arm64, runner: macos-15}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - uses: mamba-org/setup-micromamba@v2
      - name: Compare the tag with the version
        run: |
          source scripts/tools.sh
          test "$GITHUB_REF_NAME" = "v${version:?}"
          grep -x "## $version" CHANGELOG.md
      - run: scripts/build ${{ matrix.platform }} programs
      - name: Run it
        if: matrix.platform == 'linux-amd64' || matrix.platform == 'darwin-arm64'
        run: programs/${{ matrix.platform }}/admission-gateway demo --once
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platform }}
          path: programs/${{ matrix.platform }}

  publish:
    needs: [ci, build]
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: write
      packages: write
      # cosign signs as this workflow, so there is no key to keep.
      id-token: write
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - uses: mamba-org/setup-micromamba@v2
      - uses: actions/download-artifact@v4
        with: {path: programs}
      - name: Pack
        run: |
          chmod +x programs/*/admission-gateway
          scripts/release release --programs programs --image "ghcr.io/${GITHUB_REPOSITORY,,}"
      - name: Sign and publish
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          source scripts/tools.sh
          provide cosign crane
          crane auth login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          scripts/publish release >digests
          xargs cosign sign --yes <digests
          cosign sign-blob --yes --bundle release/SHA256SUMS.sigstore.json release/SHA256SUMS
          image=ghcr.io/${GITHUB_REPOSITORY,,}
          cat >notes.md <<END
          - Image: \`$image:${version:?}\`
          - Chart: \`oci://$image/charts/admission-gateway\`
          - Signed as: \`$GITHUB_SERVER_URL/$GITHUB_WORKFLOW_REF\`
          - [What changed, and what to do before you upgrade]($GITHUB_SERVER_URL/$GITHUB_REPOSITORY/blob/$GITHUB_REF_NAME/CHANGELOG.md)
          END
          gh release create "$GITHUB_REF_NAME" --verify-tag --notes-file notes.md release/*
