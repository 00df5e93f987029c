apiVersion: cli.kyverno.io/v1alpha1
kind: Test
metadata: {name: values}
policies: [policies.yaml]
resources: [resources.yaml, exec.yaml]
variables: values.yaml
results:
- {policy: host, rule: no-host-network, resources: [shop/web], result: pass}
- {policy: host, rule: no-host-network, resources: [default/agent, proxy], result: fail}
- {policy: host, rule: by-assertion, resources: [web, proxy], result: pass}
- {policy: host, rule: by-assertion, resources: [agent], result: fail}
- {policy: values, rule: from-rule, resources: [agent], result: fail}
- {policy: values, rule: not-given, resources: [agent], result: error}
- {policy: values, rule: kept-label, resources: [web], result: fail}
- {policy: values, rule: kept-label, resources: [agent], result: skip}
- {policy: values, rule: literal, resources: [web], result: fail}
- {policy: values, rule: no-review, resources: [agent], result: error}
- {policy: requesters, rule: matched, resources: [web], result: fail}
- {policy: requesters, rule: excluded, resources: [web], result: fail}
- {policy: places, rule: in-prod, resources: [web], result: fail}
- {policy: places, rule: in-prod, resources: [agent], result: skip}
- {policy: places, rule: no-exec, resources: [shell], result: fail}
- {policy: unscored, rule: always, resources: [web], result: warn}
---
apiVersion: cli.kyverno.io/v1alpha1
kind: Test
metadata: {name: user-and-exception}
policies: [policies.yaml]
resources: [resources.yaml]
exceptions: [exception.yaml]
userinfo: user.yaml
values:
  namespaceSelector: [{name: default, labels: {env: prod}}]
results:
- {policy: host, rule: no-host-network, resources: [agent], result: skip}
- {policy: requesters, rule: matched, resources: [web], result: skip}
- {policy: requesters, rule: excluded, resources: [web], result: skip}
- {policy: places, rule: in-prod, resources: [agent], result: fail}
---
apiVersion: cli.kyverno.io/v1alpha1
kind: Test
metadata: {name: cel}
policies: [cel.yaml]
resources: [resources.yaml]
paramResources: [params.yaml]
context: context.yaml
results:
- {policy: max-replicas, isValidatingAdmissionPolicy: true, resources: [proxy], result: fail}
- {policy: from-context, isValidatingPolicy: true, resources: [web], result: pass}
- {policy: from-context, isValidatingPolicy: true, resources: [agent], result: fail}
---
apiVersion: cli.kyverno.io/v1alpha1
kind: Test
metadata: {name: payload}
policies: [json.yaml]
jsonPayload: payload.json
results:
- {policy: small, isValidatingPolicy: true, result: fail}
