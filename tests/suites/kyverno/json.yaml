apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata:
  name: small
spec:
  evaluation: {mode: JSON}
  validations: [{expression: object.size < 3}]
