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
    # Another branch's revisions must not reach the site or the archives.
    if: github.event_name == 'schedule' || github.ref_name == github.event.repository.default_branch
    runs-on: ubuntu-latest
    timeout-minutes: 60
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
        # After a failure too: that is how it is announced only once.
        if: ${{ always() && steps.install.outcome == 'success' }}
        run: |
          git add --all
          git diff --cached --quiet || git commit --quiet --message "Record maintenance"
          push() { git pull --quiet --rebase && git push --quiet; }
          push || push
      - name: Check health
        if: ${{ always() && steps.install.outcome == 'success' }}
        run: kpibook health
