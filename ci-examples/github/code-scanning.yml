# Copy to .github/workflows/. Replace OWNER/admitlint@main with your copy of admitlint, pinned to a commit.
name: Admission policy alerts
on:
  push:
    branches: [main]
permissions:
  actions: read
  contents: read
  security-events: write
jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: OWNER/admitlint@main
        with:
          command: check
          args: --format github --output sarif=admitlint.sarif
      - if: ${{ !cancelled() && hashFiles('admitlint.sarif') != '' }}
        uses: github/codeql-action/upload-sarif@v4
        with:
          sarif_file: admitlint.sarif
