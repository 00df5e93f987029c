apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: host
spec:
  background: false
  rules:
  - name: no-host-network
    match: {any: [{resources: {kinds: [Pod]}}]}
    validate:
      pattern: {spec: {=(hostNetwork): false}}
  - name: by-assertion
    match: {any: [{resources: {kinds: [Pod]}}]}
    context:
    - {name: wanted, variable: {value: web}}
    - {name: unread, variable: {jmesPath: request.object.missing}}
    validate:
      assert: {object: {spec: {'(containers[0].name == $wanted)': true}}}
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: values
spec:
  background: false
  rules:
  - name: from-rule
    match: {any: [{resources: {kinds: [Pod]}}]}
    context: [{name: limits, configMap: {name: limits, namespace: shop}}]
    validate:
      deny: {conditions: {all: [{key: '{{ limits.data."max.pods" }}-{{ limits.data.zone }}', operator: Equals, value: one-east}]}}
  - name: not-given
    match: {any: [{resources: {kinds: [Pod]}}]}
    context: [{name: quota, apiCall: {urlPath: /api/v1/resourcequotas}}]
    validate:
      deny: {conditions: {all: [{key: '{{ quota.items }}', operator: Equals, value: x}]}}
  - name: kept-label
    match: {any: [{resources: {kinds: [Pod]}}]}
    preconditions: {all: [{key: '{{ request.operation }}', operator: Equals, value: UPDATE}]}
    validate:
      deny: {conditions: {all: [{key: '{{ request.oldObject.metadata.labels.tier }}', operator: NotEquals, value: '{{ request.object.metadata.labels.tier }}'}]}}
      allowExistingViolations: false
  - name: literal
    match: {any: [{resources: {kinds: [Pod]}}]}
    validate:
      deny: {conditions: {all: [{key: '{{ request.object.spec.containers[0].args[0] || `""` }}', operator: Equals, value: "*HOME*"}]}}
  - name: no-review
    match: {any: [{resources: {kinds: [Pod]}}]}
    validate:
      deny: {conditions: {all: [{key: '{{ request.kind.kind }}', operator: Equals, value: Pod}]}}
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: requesters
spec:
  background: false
  rules:
  - name: matched
    match: {any: [{resources: {kinds: [Pod]}, clusterRoles: [intern]}]}
    validate: {deny: {}}
  - name: excluded
    match: {any: [{resources: {kinds: [Pod]}}]}
    exclude: {any: [{subjects: [{kind: User, name: jane}]}]}
    validate: {deny: {}}
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: places
spec:
  background: false
  rules:
  - name: in-prod
    match: {any: [{resources: {kinds: [Pod], namespaceSelector: {matchLabels: {env: prod}}}}]}
    validate: {deny: {}}
  - name: no-exec
    match: {any: [{resources: {kinds: [Pod/exec]}}]}
    validate: {deny: {}}
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: unscored
  annotations: {policies.kyverno.io/scored: 'false'}
spec:
  background: false
  rules:
  - name: always
    match: {any: [{resources: {kinds: [Pod]}}]}
    validate: {deny: {}}
