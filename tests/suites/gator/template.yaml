apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata:
  name: uniqueport
spec:
  crd: {spec: {names: {kind: UniquePort}}}
  targets:
  - target: admission.k8s.gatekeeper.sh
    rego: |
      package uniqueport
      violation[{"msg": msg}] {
        other := data.inventory.namespace[_][_].Service[name]
        other.spec.ports[_].nodePort == input.review.object.spec.ports[_].nodePort
        msg := sprintf("the port is taken by %v", [name])
      }
      violation[{"msg": "interns delete nothing"}] {
        input.review.operation == "DELETE"
        input.review.userInfo.username == "intern"
      }
