apiVersion: cli.kyverno.io/v1alpha1
kind: Context
spec:
  resources:
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: banned, namespace: shop}, data: {name: other}}
  images:
  - {image: web:1, config: {user: web}}
  - {image: agent:1, config: {user: root}}
