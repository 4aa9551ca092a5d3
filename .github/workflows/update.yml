name: Update

on:
  schedule:
    - cron: "0 12 * * *"
  workflow_dispatch:
    inputs:
      date:
        description: Act as on this day (YYYY-MM-DD). Empty means today.

permissions:
  contents: write

env:
  GIT_AUTHOR_NAME: github-actions[bot]
  GIT_AUTHOR_EMAIL: 41898282+github-actions[bot]@users.noreply.github.com
  GIT_COMMITTER_NAME: github-actions[bot]
  GIT_COMMITTER_EMAIL: 41898282+github-actions[bot]@users.noreply.github.com

jobs:
  update:
    # Another branch's revisions must not reach the site or the archives.
    if: github.event_name == 'schedule' || github.ref_name == github.event.repository.default_branch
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
        env:
          SOURCE: ${{ secrets.KPIBOOK_SOURCE || vars.KPIBOOK_SOURCE }}
        run: |
          if [ -z "$SOURCE" ] && [ ! -f pyproject.toml ]; then
            echo "::error::Set the variable or secret KPIBOOK_SOURCE to kpibook's git+URL@TAG."
            exit 1
          fi
          pip install --quiet --constraint envs/requirements.txt "${SOURCE:-.}"
      - name: Do what is due
        timeout-minutes: 165
        env:
          DATE: ${{ inputs.date }}
          # config.yaml names these variables. Only this step sees them.
          ARCHIVE_1_KEY: ${{ secrets.ARCHIVE_1_KEY }}
          ARCHIVE_1_SECRET: ${{ secrets.ARCHIVE_1_SECRET }}
          ARCHIVE_2_KEY: ${{ secrets.ARCHIVE_2_KEY }}
          ARCHIVE_2_SECRET: ${{ secrets.ARCHIVE_2_SECRET }}
          SITE_KEY: ${{ secrets.SITE_KEY }}
          SITE_SECRET: ${{ secrets.SITE_SECRET }}
          KPIBOOK_WEBHOOK_URL: ${{ secrets.KPIBOOK_WEBHOOK_URL }}
        run: kpibook update --push ${DATE:+--date "$DATE"}
      - name: Keep the captures, in case they were not pushed
        if: failure()
        uses: actions/upload-artifact@v6
        with:
          name: captures
          path: results/*/capture
          if-no-files-found: ignore
