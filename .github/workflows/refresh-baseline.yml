name: Refresh the baseline

# By hand only: a new baseline moves every C1 and C3, so somebody reviews it first.
on:
  workflow_dispatch:
    inputs:
      end:
        description: The last day of the two years (YYYY-MM-DD). Empty means today.

permissions:
  contents: write
  pull-requests: write

env:
  GIT_AUTHOR_NAME: github-actions[bot]
  GIT_AUTHOR_EMAIL: 41898282+github-actions[bot]@users.noreply.github.com
  GIT_COMMITTER_NAME: github-actions[bot]
  GIT_COMMITTER_EMAIL: 41898282+github-actions[bot]@users.noreply.github.com

jobs:
  baseline:
    runs-on: ubuntu-latest
    timeout-minutes: 120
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
      - name: Crawl two years
        env:
          END: ${{ inputs.end }}
        run: crawl_baseline --end "${END:-$(date -u +%F)}" > "$RUNNER_TEMP/body.md"
      - name: Open a pull request
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          git add config/original_expected.csv
          if git diff --cached --quiet; then
            echo "The baseline has not changed."
            exit 0
          fi
          git switch --quiet --create "baseline-$GITHUB_RUN_ID"
          git commit --quiet --message "Refresh the baseline"
          git push --quiet --set-upstream origin HEAD
          gh pr create --title "Refresh the baseline" --body-file "$RUNNER_TEMP/body.md"
