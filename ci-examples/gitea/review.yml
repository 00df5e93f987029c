# Copy to .gitea/workflows/ or .forgejo/workflows/. The runner's image has to hold admitlint and git.
name: Admission policy
on: pull_request
jobs:
  review:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - run: admitlint review
        env:
          ADMITLINT_TOKEN: ${{ secrets.GITHUB_TOKEN }}
