# Fails once an exception has expired, and lists those that soon will.
# Copy to .github/workflows/. Replace OWNER/admitlint@main with your copy of admitlint, pinned to a commit.
name: Expired policy exceptions
on:
  schedule:
    - cron: "17 5 * * *"
  workflow_dispatch:
permissions:
  contents: read
jobs:
  expiry:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: OWNER/admitlint@main
        with:
          command: check
          args: --select expired-exception,exception-expiring-soon --format github
