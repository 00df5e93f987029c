# Include this from .gitlab-ci.yml. Set ADMITLINT_SOURCE to your copy of admitlint, and ADMITLINT_REVISION to a commit of it.
# For comments, add the masked variable ADMITLINT_TOKEN: a project access token with the scope `api`.
.admitlint:
  image: rust:1.95
  variables:
    ADMITLINT_SOURCE: https://git.example.com/OWNER/admitlint.git
    ADMITLINT_REVISION: COMMIT
    GIT_DEPTH: "0"
  before_script:
    # From another folder and without the token, so that no Cargo setting of this repository has a say.
    - (cd / && env -u ADMITLINT_TOKEN cargo install --locked --git "$ADMITLINT_SOURCE" --rev "$ADMITLINT_REVISION" admitlint)

admitlint-review:
  extends: .admitlint
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  resource_group: admitlint-$CI_MERGE_REQUEST_IID
  script:
    - admitlint review --output gitlab=code-quality.json --output junit=admitlint.xml
  artifacts:
    when: always
    reports:
      codequality: code-quality.json
      junit: admitlint.xml

# Fails once an exception has expired, and lists those that soon will. It needs a pipeline schedule.
admitlint-expiry:
  extends: .admitlint
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  script:
    - admitlint check --select expired-exception,exception-expiring-soon
