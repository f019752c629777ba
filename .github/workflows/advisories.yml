# Advisories appear without any commit, so this also runs each week.
name: advisories

on:
  schedule:
    - cron: "17 5 * * 1"
  push:
    paths: [Cargo.lock, deny.toml]
  workflow_call:

permissions:
  contents: read

jobs:
  deny:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: cargo install --locked --debug cargo-deny
      - run: cargo deny --locked --workspace check advisories
