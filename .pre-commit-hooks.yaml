- id: admitlint
  name: admitlint
  description: Lint Kubernetes admission policy. pre-commit builds admitlint once, which takes a few minutes.
  entry: admitlint check --allow-empty
  language: rust
  files: '(?i)\.(ya?ml|json)(\.(gotmpl|tmpl|tpl|j2))?$|(^|/)Kustomization$'
  require_serial: true
- id: admitlint-installed
  name: admitlint
  description: Lint Kubernetes admission policy, with the admitlint that is on the PATH.
  entry: admitlint check --allow-empty
  language: system
  files: '(?i)\.(ya?ml|json)(\.(gotmpl|tmpl|tpl|j2))?$|(^|/)Kustomization$'
  require_serial: true
