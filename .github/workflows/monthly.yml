name: Monthly report

on:
  schedule:
    # Every Monday. cron ORs its two day fields, so the first job picks out the first of the month.
    - cron: "0 12 * * 1"
  workflow_dispatch:
    inputs:
      date:
        description: The report's date (YYYY-MM-DD). Empty means today.

permissions:
  contents: write

env:
  GIT_AUTHOR_NAME: github-actions[bot]
  GIT_AUTHOR_EMAIL: 41898282+github-actions[bot]@users.noreply.github.com
  GIT_COMMITTER_NAME: github-actions[bot]
  GIT_COMMITTER_EMAIL: 41898282+github-actions[bot]@users.noreply.github.com

jobs:
  when:
    runs-on: ubuntu-latest
    outputs:
      due: ${{ steps.guard.outputs.due }}
    steps:
      - name: Is it the first Monday?
        id: guard
        run: |
          if [ "$GITHUB_EVENT_NAME" != schedule ] || [ "$(date -u +%d)" -le 7 ]; then
            echo due=true >> "$GITHUB_OUTPUT"
          fi

  report:
    needs: when
    if: needs.when.outputs.due == 'true'
    runs-on: ubuntu-latest
    timeout-minutes: 180
    concurrency: results
    steps:
      - uses: actions/checkout@v6
        with:
          ref: ${{ github.ref }}  # The branch as it is now, not as it was when this run was queued.
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: envs/requirements.txt
      - name: Install
        id: install
        env:
          SOURCE: ${{ secrets.KPIBOOK_SOURCE || vars.KPIBOOK_SOURCE }}
        run: |
          if [ -z "$SOURCE" ] && [ ! -f pyproject.toml ]; then
            echo "::error::Set the variable or secret KPIBOOK_SOURCE to kpibook's git+URL@TAG."
            exit 1
          fi
          pip install --quiet --constraint envs/requirements.txt "${SOURCE:-.}"
      - name: Build the report
        timeout-minutes: 90
        env:
          DATE: ${{ inputs.date }}
        run: |
          date=${DATE:-$(date -u +%F)}
          # A second run fetches only what the first could not.
          kpibook run --date "$date" || kpibook run --date "$date"
      - name: Update the periods
        timeout-minutes: 60
        run: kpibook period
      - name: Commit
        id: commit
        # After a failure too: a capture cannot be made again.
        if: ${{ always() && steps.install.outcome == 'success' }}
        run: |
          git add --all
          git diff --cached --quiet || git commit --quiet --message "Add the monthly report"
          push() { git pull --quiet --rebase && git push --quiet; }
          push || push
      - name: Keep what could not be pushed
        if: ${{ always() && steps.commit.outcome == 'failure' }}
        uses: actions/upload-artifact@v6
        with:
          name: results
          path: results
          include-hidden-files: true
