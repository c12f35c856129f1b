# A pre-merge gate for a compiler's repository. Copy it to .github/workflows/, and edit `paths`, `runs-on` and `env`.
# It builds the pull request and its base, and fails on any bug that only the pull request has.
name: misfuse gate

on:
  pull_request:
    paths:
      - torch/_inductor/**
      - torch/_dynamo/**

permissions:
  contents: read

concurrency:
  group: misfuse-gate-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

env:
  # A variable of your repository that tells pip where misfuse is: a wheel's URL, or git+URL@COMMIT.
  MISFUSE_SOURCE: ${{ vars.MISFUSE_SOURCE }}
  FRAMEWORK: torch
  MODES: inductor,aot_eager
  TIME: 4m
  # This runs in the root of each checkout, and must leave the interpreter that PYTHON names there.
  BUILD: |
    git submodule update --init --recursive
    python -m venv .venv
    .venv/bin/pip install numpy .
  PYTHON: .venv/bin/python
  # The gate aims at the changes to these files, and passes only if each hunk ran. Coverage sees only Python.
  AIM_AT: torch/_inductor/*.py torch/_dynamo/*.py
  # Any more options of `misfuse run`.
  FLAGS: ""

jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      # This is the pull request merged into its base, so the first parent is that base.
      - uses: actions/checkout@v4
        with:
          path: mine
          fetch-depth: 2
          persist-credentials: false

      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"

      - name: Install misfuse
        id: install
        run: python -m pip install "${MISFUSE_SOURCE:?set the repository variable MISFUSE_SOURCE}"

      - name: Build the pull request and its base
        run: |
          git -C mine worktree add --detach ../base HEAD^1
          for side in base mine; do
            (cd "$side" && bash -e -c "$BUILD")
          done

      - name: Fuzz the difference
        id: fuzz
        run: |
          read -ra aim_at <<< "$AIM_AT"
          read -ra flags <<< "$FLAGS"
          git -C mine diff HEAD^1 HEAD -- "${aim_at[@]}" > change.patch
          if grep -q '^@@' change.patch; then
            flags+=(--diff change.patch)
          fi
          status=0
          misfuse run -t "$FRAMEWORK@mine:$MODES" --build "mine=mine/$PYTHON" \
            --against "$FRAMEWORK@base" --build "base=base/$PYTHON" \
            --fail-on-any --stop-at-first --time "$TIME" --no-ray --corpus misfuse-corpus \
            --junit misfuse.xml --summary "$GITHUB_STEP_SUMMARY" "${flags[@]}" || status=$?
          echo "status=$status" >> "$GITHUB_OUTPUT"
          exit "$status"

      - name: Write a report for each finding
        if: ${{ failure() && steps.fuzz.outputs.status == '1' }}
        run: misfuse export --all --format markdown -o reports --corpus misfuse-corpus --build "mine=mine/$PYTHON"

      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: misfuse
          path: |
            misfuse.xml
            reports
            misfuse-corpus
