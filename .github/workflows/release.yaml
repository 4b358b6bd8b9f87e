# A tag such as v0.3.0 publishes the image and the chart to this repository's registry, and the files of
# `make dist` as its release.
name: release
on:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  test:
    uses: ./.github/workflows/test.yaml

  build:
    strategy:
      matrix:
        include:
          - {architecture: amd64, runner: ubuntu-24.04}
          - {architecture: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - name: Check that the tag is the chart's version
        run: test "$GITHUB_REF_NAME" = "v$(manifests/version.sh)"
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: manifests/static-binary.sh target/static/batchgate
      - uses: actions/upload-artifact@v6
        with:
          name: ${{ matrix.architecture }}
          path: target/static/batchgate

  publish:
    needs: [test, build]
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - uses: actions/download-artifact@v7
        with: {path: target/static}
      - name: Name the image and the files
        run: |
          {
            echo "VERSION=${GITHUB_REF_NAME#v}"
            echo "IMAGE=ghcr.io/${GITHUB_REPOSITORY,,}"
            echo "DOWNLOADS=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$GITHUB_REF_NAME"
          } >>"$GITHUB_ENV"
      - run: make tools
      - run: manifests/dist.sh target/dist amd64=target/static/amd64/batchgate arm64=target/static/arm64/batchgate
      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          for architecture in amd64 arm64; do
            skopeo copy "oci-archive:target/dist/batchgate-$VERSION-image-$architecture.tar" \
              "docker://$IMAGE:$VERSION-$architecture"
          done
          docker buildx imagetools create --tag "$IMAGE:$VERSION" "$IMAGE:$VERSION-amd64" "$IMAGE:$VERSION-arm64"
          .tools/env/bin/helm push "target/dist/batchgate-$VERSION.tgz" "oci://$IMAGE/charts"
          gh release create "$GITHUB_REF_NAME" --verify-tag --notes-file CHANGELOG.md target/dist/*
