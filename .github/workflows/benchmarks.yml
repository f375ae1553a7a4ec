# Times the suite, fails on a regression, and publishes the report. docs/reports.md says how to adopt it.
name: Benchmarks

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 3 * * 1,4" # GitHub drops a cache, and so the history, after a week without use
  workflow_dispatch:

permissions:
  contents: read

concurrency: benchmarks-${{ github.ref }}

jobs:
  measure:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    outputs:
      site: ${{ steps.site.outcome }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11" # the newest that MXNet runs on
      - name: Install
        run: |
          sudo apt-get update
          sudo apt-get install --yes libgomp1 libquadmath0
          pip install .
      - name: Fetch the earlier runs
        uses: actions/cache/restore@v4
        with:
          path: .benchmarks
          key: runs-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: runs-
      - name: Time the suite, and gate on regressions
        id: suite
        run: samestep run --benchmark-compare --benchmark-compare-fail=median:10%
      - name: Write the report from the newest 30 runs
        id: report
        if: ${{ !cancelled() && steps.suite.outcome != 'skipped' }} # a regression is when it's needed most
        run: find .benchmarks -name '*.json' -printf '%f %p\n' | sort -n | tail -n 30 | cut -d ' ' -f 2- | xargs samestep report -o site
      - name: Keep this run for the next
        if: ${{ !cancelled() && steps.report.outcome == 'success' && github.ref == 'refs/heads/main' }}
        uses: actions/cache/save@v4
        with:
          path: .benchmarks
          key: runs-${{ github.run_id }}-${{ github.run_attempt }}
      - name: Upload the site
        id: site
        if: ${{ !cancelled() && steps.report.outcome == 'success' }}
        uses: actions/upload-pages-artifact@v3
        with:
          path: site

  publish:
    needs: measure
    if: ${{ !cancelled() && needs.measure.outputs.site == 'success' && github.ref == 'refs/heads/main' }}
    runs-on: ubuntu-24.04
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.pages.outputs.page_url }}
    steps:
      - id: pages
        uses: actions/deploy-pages@v4
