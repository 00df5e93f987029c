apiVersion: kyverno.io/v2
kind: PolicyException
metadata: {name: agent, namespace: default}
spec:
  exceptions: [{policyName: host, ruleNames: [no-host-network]}]
  match: {any: [{resources: {kinds: [Pod], names: [agent]}}]}
