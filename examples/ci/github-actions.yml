# Copy to .github/workflows/. Runs a pipeline from plan to zero residue on each pull request.
name: pipeline
on:
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

env:
  LYFTCTL_SOURCE: . # the folder that holds lyftctl's pyproject.toml, such as a submodule
  WORKFLOW: examples/log-router

jobs:
  plan:
    runs-on: ubuntu-latest
    permissions:
      contents: read
      pull-requests: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Install lyftctl
        run: pip install --constraint "$LYFTCTL_SOURCE/constraints.txt" "$LYFTCTL_SOURCE/"
      - name: Plan
        run: |
          lyftctl plan "$WORKFLOW" --prefix "ci-$GITHUB_RUN_ID-" --out pipeline.plan --format markdown > plan.md
          cat plan.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        with:
          name: plan
          path: pipeline.plan
          overwrite: true
      - name: Comment on the pull request
        # A fork's token cannot write.
        if: github.event.pull_request.head.repo.full_name == github.repository
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: gh pr comment "$NUMBER" --body-file plan.md --edit-last --create-if-none

  apply:
    needs: plan
    runs-on: ubuntu-latest
    environment: pipeline # give it required reviewers, and the plan waits for their approval
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Install lyftctl
        run: pip install --constraint "$LYFTCTL_SOURCE/constraints.txt" "$LYFTCTL_SOURCE/"
      - uses: actions/download-artifact@v5
        with:
          name: plan
      - name: Apply the reviewed plan
        run: lyftctl apply pipeline.plan --timeout 10m
      - name: Verify
        run: lyftctl verify
      - name: Gather the evidence
        if: always()
        run: |
          mkdir -p evidence
          lyftctl logs > evidence/jobs.log
          lyftctl report --out evidence/report.html
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: evidence
          path: evidence
          overwrite: true
      - name: Destroy
        if: always()
        run: lyftctl destroy --all --if-exists --auto-approve --discard-undelivered
      - name: Audit
        if: always()
        run: lyftctl audit
      - name: Report the teardown
        if: always()
        run: lyftctl report --out teardown.html
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: teardown
          path: teardown.html
          overwrite: true
