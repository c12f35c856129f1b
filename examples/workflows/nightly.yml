# A nightly campaign on a framework's newest release. Copy it to .github/workflows/, and edit `env`.
# Each night retests the known bugs, fuzzes, bisects what changed, and puts the digest on the run's page.
name: misfuse nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

# Two nights at once would each save a corpus without the other's findings.
concurrency:
  group: misfuse-nightly

defaults:
  run:
    shell: bash

env:
  # A variable of your repository that tells pip where misfuse is: a wheel's URL, or git+URL@COMMIT.
  MISFUSE_SOURCE: ${{ vars.MISFUSE_SOURCE }}
  TARGET: torch==latest
  TIME: 30m
  # GitHub drops a cache that is not used for a week. To keep the corpus for good, name an s3:// URI here, give the
  # job its AWS_* keys, and delete the two cache steps and the upload.
  CORPUS: misfuse-corpus
  # Any more options of `misfuse nightly`.
  FLAGS: ""

jobs:
  nightly:
    runs-on: ubuntu-latest
    timeout-minutes: 150
    steps:
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"

      - name: Install misfuse
        id: install
        run: python -m pip install "${MISFUSE_SOURCE:?set the repository variable MISFUSE_SOURCE}"

      # A cache cannot be replaced, so each night saves under a new key, and the next restores the latest.
      - uses: actions/cache/restore@v4
        with:
          path: ${{ env.CORPUS }}
          key: misfuse-corpus-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: misfuse-corpus-

      # Its limit is shorter than the job's, so that a night that overruns is still saved.
      - name: Retest, fuzz and bisect
        timeout-minutes: 120
        run: |
          read -ra flags <<< "$FLAGS"
          misfuse nightly -t "$TARGET" --time "$TIME" --corpus "$CORPUS" "${flags[@]}"

      - name: Show the digest
        if: ${{ !cancelled() }}
        run: misfuse digest --format markdown --corpus "$CORPUS" >> "$GITHUB_STEP_SUMMARY"

      - name: Write the report
        if: ${{ !cancelled() }}
        run: misfuse report -o misfuse-report.html --corpus "$CORPUS"

      - uses: actions/cache/save@v4
        if: ${{ always() }}
        with:
          path: ${{ env.CORPUS }}
          key: misfuse-corpus-${{ github.run_id }}-${{ github.run_attempt }}

      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: misfuse
          path: |
            misfuse-report.html
            ${{ env.CORPUS }}
