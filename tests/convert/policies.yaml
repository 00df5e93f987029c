apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: no-latest
spec:
  rules:
    - name: tag
      match:
        any:
          - resources: {kinds: [Pod]}
      validate:
        failureAction: Enforce
        failureActionOverrides:
          - {action: Audit, namespaces: [lab]}
        message: "{{ to_string(element.name) }} has no pinned image"
        foreach:
          - list: request.object.spec.[containers, initContainers, ephemeralContainers][]
            pattern: {image: "!*:latest"}
---
apiVersion: kyverno.io/v2
kind: PolicyException
metadata:
  name: vendor
  namespace: kyverno
  annotations: {expires: "2027-06-01", reason: the vendor publishes no tags}
spec:
  exceptions:
    - {policyName: no-latest, ruleNames: [tag]}
  match:
    any:
      - resources: {kinds: [Pod, Deployment], names: [vendor-*]}
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: keep-settings
spec:
  background: false
  rules:
    - name: no-delete
      match:
        any:
          - resources:
              kinds: [ConfigMap]
              selector: {matchLabels: {keep: "true"}}
              namespaceSelector: {matchLabels: {env: prod}}
      validate:
        failureAction: Enforce
        message: it is kept
        deny:
          conditions:
            all:
              - {key: "{{ request.operation }}", operator: Equals, value: DELETE}
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: shapes
  annotations: {pod-policies.kyverno.io/autogen-controllers: none}
spec:
  rules:
    - name: memory
      match:
        any:
          - resources: {kinds: [Pod]}
      validate:
        pattern:
          spec:
            =(ephemeralContainers): [{=(resources): {=(limits): {=(memory): "<=1Gi"}}}]
            containers: [{=(resources): {=(limits): {=(memory): "<=1Gi"}}}]
    - name: volumes
      match:
        any:
          - resources: {kinds: [Pod]}
      validate:
        deny:
          conditions:
            all:
              - {key: "{{ request.object.spec.volumes[].keys(@)[] || '' }}", operator: AnyNotIn, value: [name, emptyDir, ""]}
    - name: verbs
      match:
        any:
          - resources: {kinds: [Role, ClusterRole]}
      validate:
        deny:
          conditions:
            all:
              - {key: "{{ request.object.rules[].verbs[] }}", operator: AnyIn, value: [escalate]}
    - name: replicas
      match:
        any:
          - resources: {kinds: [Deployment, DaemonSet, Service]}
      validate:
        pattern:
          spec: {=(replicas): ">1"}
