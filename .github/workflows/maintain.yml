name: Maintain

on:
  schedule:
    - cron: "30 15 * * *"
  workflow_dispatch:

permissions:
  contents: write

env:
  GIT_AUTHOR_NAME: github-actions[bot]
  GIT_AUTHOR_EMAIL: 41898282+github-actions[bot]@users.noreply.github.com
  GIT_COMMITTER_NAME: github-actions[bot]
  GIT_COMMITTER_EMAIL: 41898282+github-actions[bot]@users.noreply.github.com

jobs:
  maintain:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    concurrency: results
    steps:
      - uses: actions/checkout@v4
        with:
          ref: ${{ github.ref }}  # The branch as it is now, not as it was when this run was queued.
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: envs/requirements.txt
      - name: Install
        env:
          # In a folder made by `kpibook init`, set this variable to git+URL@TAG or to a wheel.
          SOURCE: ${{ vars.KPIBOOK_SOURCE || '.' }}
        run: pip install --constraint envs/requirements.txt "$SOURCE"
      - name: Preserve, publish and drill
        # config.yaml names these variables. Only this step sees them.
        env:
          ARCHIVE_1_KEY: ${{ secrets.ARCHIVE_1_KEY }}
          ARCHIVE_1_SECRET: ${{ secrets.ARCHIVE_1_SECRET }}
          ARCHIVE_2_KEY: ${{ secrets.ARCHIVE_2_KEY }}
          ARCHIVE_2_SECRET: ${{ secrets.ARCHIVE_2_SECRET }}
          SITE_KEY: ${{ secrets.SITE_KEY }}
          SITE_SECRET: ${{ secrets.SITE_SECRET }}
          KPIBOOK_WEBHOOK_URL: ${{ secrets.KPIBOOK_WEBHOOK_URL }}
        run: kpibook maintain
      - name: Commit
        if: ${{ !cancelled() }}  # After a failure too: that is how it is announced only once.
        run: |
          git add --all
          git diff --cached --quiet || git commit --quiet --message "Record maintenance"
          git pull --quiet --rebase
          git push --quiet
      - name: Check health
        if: ${{ !cancelled() }}
        run: kpibook health
