# For .github/workflows/. Each night joins the history. A pull request is held against it, and does not join.
name: speed
on:
  pull_request:
  schedule:
    - cron: "17 2 * * *"
permissions:
  contents: read
  pull-requests: write
env:
  # Raise this number to accept a regression. The history then starts anew.
  HISTORY: speed-history-1
jobs:
  speed:
    # A fork's code must not run on your own machine.
    if: github.event_name == 'schedule' || github.event.pull_request.head.repo.full_name == github.repository
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v4
        with:
          submodules: true
      - name: Install paircard from its clone, here a submodule
        run: |
          python3 -m venv "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install -q ./paircard
          echo "$RUNNER_TEMP/venv/bin" >> "$GITHUB_PATH"
      - uses: actions/cache/restore@v4
        with:
          path: history
          key: ${{ env.HISTORY }}-${{ github.run_id }}
          restore-keys: ${{ env.HISTORY }}-
      - name: Start the server with your own script, and wait for it
        run: |
          ./serve.sh > server.log 2>&1 &
          curl -sf --retry 120 --retry-delay 5 --retry-all-errors http://127.0.0.1:8000/v1/models
      - name: Measure
        id: measure
        run: |
          paircard bench http://127.0.0.1:8000 --concurrency 1,8,32 --requests 192 --label "${GITHUB_SHA::7}" \
            --out "history/$(date -u +%F-%H%M%S)-${GITHUB_SHA::7}" --summary "$GITHUB_STEP_SUMMARY"
      - name: Hold it against the last 30 results
        run: |
          results=(history/*)
          [ "${#results[@]}" -gt 1 ] || exit 0
          [ "${#results[@]}" -le 31 ] || rm -r "${results[0]}"
          paircard compare --history history --fail-on-regression --out comparison --summary summary.md
      - name: Publish the summary
        if: ${{ !cancelled() && hashFiles('summary.md') != '' }}
        env:
          GH_TOKEN: ${{ github.token }}
          PULL_REQUEST: ${{ github.event.pull_request.html_url }}
        run: |
          printf '\n' | cat - summary.md >> "$GITHUB_STEP_SUMMARY"
          [ -z "$PULL_REQUEST" ] || gh pr comment "$PULL_REQUEST" --body-file summary.md
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() && hashFiles('comparison/*') != '' }}
        with:
          name: comparison
          path: comparison
      - uses: actions/cache/save@v4
        if: ${{ !cancelled() && github.event_name == 'schedule' && steps.measure.outcome == 'success' }}
        with:
          path: history
          key: ${{ env.HISTORY }}-${{ github.run_id }}
