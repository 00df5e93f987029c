apiVersion: cli.kyverno.io/v1alpha1
kind: Values
globalValues:
  limits: {data: {zone: east}}
policies:
- name: values
  rules:
  - name: from-rule
    values: {'limits.data."max.pods"': one}
  resources:
  - name: web
    values: {request.operation: UPDATE, request.oldObject.metadata.labels.tier: back}
namespaceSelector:
- {name: shop, labels: {env: prod}}
subresources:
- subresource: {name: pods/exec, kind: PodExecOptions, version: v1}
  parentResource: {name: pods, kind: Pod, version: v1}
