name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: write
  packages: write

jobs:
  release:
    runs-on: ubuntu-24.04
    env:
      GH_TOKEN: ${{ github.token }}
      RELEASE_TAG: ${{ github.ref_name }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      # scripts/tools installs the rest with the runner's conda and rustup, but Debian's packages need root.
      - name: Install the build's programs
        run: |
          sudo apt-get update
          sudo apt-get install --yes buildah busybox-static musl-tools
          rustup toolchain install 1.95 --profile minimal
          rustup default 1.95
          echo "$CONDA/condabin" >>"$GITHUB_PATH"
      - name: Log in to the registry
        run: docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
      - name: Build and push
        run: scripts/release "ghcr.io/${GITHUB_REPOSITORY_OWNER,,}" dist
      - name: Publish the files
        run: gh release create "$RELEASE_TAG" --verify-tag --notes-file CHANGELOG.md dist/*
