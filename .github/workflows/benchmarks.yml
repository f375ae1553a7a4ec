# Times the suite, fails on a regression, and publishes the report. docs/reports.md says how to adopt it.
name: Benchmarks

on:
  push:
    branches: [main]
  pull_request:
    types: [opened, synchronize, reopened, labeled]
  schedule:
    - cron: "17 3 * * 1,4" # GitHub drops a cache, and so the history, after a week without use
  workflow_dispatch:
    inputs:
      accept:
        description: Accept this run's timings as the new baseline
        type: boolean

permissions:
  contents: read

concurrency: benchmarks-${{ github.ref }}

jobs:
  measure:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    outputs:
      site: ${{ steps.site.outcome }}
      artifact: github-pages-${{ github.run_attempt }} # a re-run can't upload under the same name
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
        shell: bash # with pipefail
        env:
          ACCEPT: >-
            ${{ inputs.accept
            || contains(github.event.pull_request.labels.*.name, 'accept-slowdown')
            || contains(github.event.head_commit.message, '[accept-slowdown]') }}
        run: |
          if [ "$ACCEPT" = true ]; then
            echo "Accepted without a gate: on main, these timings become the baseline." >> "$GITHUB_STEP_SUMMARY"
            samestep run | tee verdicts.txt
          else
            samestep run --benchmark-compare-fail=median:10% | tee verdicts.txt
          fi
      - name: Show the verdicts in the job's summary
        if: ${{ !cancelled() && steps.suite.outcome != 'skipped' }}
        run: (echo; sed 's/^/    /' verdicts.txt) >> "$GITHUB_STEP_SUMMARY" # indented, so that names stay text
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
          name: github-pages-${{ github.run_attempt }}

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
        with:
          artifact_name: ${{ needs.measure.outputs.artifact }}
