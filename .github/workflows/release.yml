# A tag such as v0.3.0 makes a draft release, with an archive for each system. Started by hand, it only builds them.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          # The oldest runners, since a binary needs the glibc that it was built with, or a newer one.
          - { runner: ubuntu-22.04 }
          - { runner: ubuntu-22.04, features: --no-default-features }
          - { runner: ubuntu-22.04-arm }
          - { runner: macos-15 }
          - { runner: windows-2022, suffix: .exe, flags: -C target-feature=+crt-static }
    runs-on: ${{ matrix.runner }}
    env:
      RUSTUP_TOOLCHAIN: "1.95"
      RUSTFLAGS: ${{ matrix.flags }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --no-self-update
      - name: Check that the tag is the version
        if: github.ref_type == 'tag'
        run: grep --line-regexp --fixed-strings "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - name: Build from the package, so that a file which it lacks shows
        run: |
          cargo package --locked --no-verify
          crate=$(echo "$PWD"/target/package/tallow-*.crate)
          mkdir "$RUNNER_TEMP/source"
          cd "$RUNNER_TEMP/source"
          tar --extract --gzip --strip-components 1 --file - <"$crate"
          cargo install --locked --path . --root "$GITHUB_WORKSPACE/target/installed" ${{ matrix.features }}
      - run: python packaging/bundle.py target/installed/bin/tallow${{ matrix.suffix }} ${{ matrix.features }}
      - uses: actions/upload-artifact@v4
        with:
          name: bundle-${{ strategy.job-index }}
          path: target/bundles/
          if-no-files-found: error

  draft:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          path: bundles
          merge-multiple: true
      - name: Make the draft, with the changelog's section as its notes
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          (cd bundles && sha256sum tallow-* >SHA256SUMS)
          awk -v version="${GITHUB_REF_NAME#v}" '/^## / { wanted = $2 == version; next } wanted' CHANGELOG.md >notes.md
          gh release create "$GITHUB_REF_NAME" bundles/* --draft --verify-tag --notes-file notes.md
