# Copy to .github/workflows/. Replace OWNER/admitlint@main with your copy of admitlint, pinned to a commit.
name: Admission policy
on: pull_request
permissions:
  contents: read
  pull-requests: write
concurrency:
  group: admitlint-${{ github.ref }}
  cancel-in-progress: true
jobs:
  review:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: OWNER/admitlint@main
