# GitHub Actions. Save it as .github/workflows/traingate.yml in the repository of your workflow folder.
# requirements.txt installs traingate and what your trainer needs.
name: traingate

on:
  pull_request:
  push:
    branches: [main]
  schedule:
    - cron: "17 4 * * 6"
  workflow_dispatch:

permissions:
  actions: read
  contents: read

# Two builds of one branch would each save an archive that lacks the other.
concurrency:
  group: traingate-${{ github.ref }}

env:
  MAIN: main
  TIER: ${{ github.event_name == 'schedule' && 'weekly' || 'quick' }}

jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Install
        run: pip install -r requirements.txt

      # An artifact, since a cache is evicted after a week without use. Never one from a fork.
      - name: Fetch the archive
        id: fetch
        shell: bash
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          run=$(gh api "repos/$GITHUB_REPOSITORY/actions/artifacts?name=traingate-archive&per_page=100" |
            jq '[.artifacts[] | select(.workflow_run | .head_branch == env.MAIN and .head_repository_id == .repository_id)]
                | max_by(.created_at) | .workflow_run.id // empty')
          if [ -n "$run" ]; then
            gh run download "$run" --name traingate-archive
            tar -xzf archive.tgz
          fi

      - name: Train and judge
        run: traingate run --tier "$TIER" --deadline 5h

      - name: Write the summary
        id: summary
        if: always() && steps.fetch.outcome == 'success'
        run: |
          mkdir -p archive published
          tar -czf archive.tgz archive
          cp results/latest/{junit.xml,report.html,summary.json} published/
          cat results/latest/summary.md >>"$GITHUB_STEP_SUMMARY"
      - name: Publish the report and JUnit
        if: always() && steps.summary.outcome == 'success'
        uses: actions/upload-artifact@v6
        with:
          name: traingate-report
          path: published
          overwrite: true
      # Failed builds too, since they date a failure. Pull requests only read the history.
      - name: Keep the archive
        if: always() && steps.summary.outcome == 'success' && github.ref == format('refs/heads/{0}', env.MAIN)
        uses: actions/upload-artifact@v6
        with:
          name: traingate-archive
          path: archive.tgz
          overwrite: true
