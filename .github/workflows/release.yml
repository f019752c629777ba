# A tag such as v0.2.0 builds the binaries and wheels, and puts them in a draft release for a maintainer to publish.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  advisories:
    uses: ./.github/workflows/advisories.yml

  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          # A binary needs the C library that it was linked with or a later one, so Linux takes the oldest runner.
          - { runner: ubuntu-22.04, target: x86_64-unknown-linux-gnu, binary: orq-sql }
          - { runner: macos-15, target: aarch64-apple-darwin, binary: orq-sql }
          - { runner: windows-2025, target: x86_64-pc-windows-msvc, binary: orq-sql.exe }
    runs-on: ${{ matrix.runner }}
    defaults:
      run:
        shell: bash
    env:
      TARGET: ${{ matrix.target }}
      BINARY: target/release/${{ matrix.binary }}
      RUSTUP_TOOLCHAIN: 1.95.0
      # With this, Windows needs no Visual C++ runtime to be installed.
      CARGO_TARGET_X86_64_PC_WINDOWS_MSVC_RUSTFLAGS: -Ctarget-feature=+crt-static
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal

      - name: Test the code that differs between systems
        run: cargo test --locked -p orq-private -p orq-spill -p orq-net
      - name: Build the binary
        run: cargo build --locked --release -p orq-sql --all-features
      - name: Try the binary
        run: .ci/smoke "$BINARY"
      - name: Pack the binary
        run: |
          folder=orq-sql-$TARGET
          mkdir dist "$folder"
          cp "$BINARY" README.md LICENSE-APACHE LICENSE-MIT "$folder"
          if [[ $RUNNER_OS == Windows ]]; then
            7z a "dist/$folder.zip" "$folder"
          else
            tar czf "dist/$folder.tar.gz" "$folder"
          fi

      - name: Build the wheel
        run: |
          python -m pip install 'maturin>=1.9.4,<2'
          maturin build --release --all-features -m crates/python/Cargo.toml --out dist
      - name: Try the wheel
        run: |
          python -m pip install dist/*.whl
          python -c 'import orq_sql'

      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist/*

  container:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: docker build --file Containerfile --tag orq-sql .
      - run: docker run --rm orq-sql demo

  draft:
    if: github.ref_type == 'tag'
    needs: [advisories, build, container]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: sha256sum orq* >SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --draft --verify-tag orq* SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
