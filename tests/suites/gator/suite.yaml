apiVersion: test.gatekeeper.sh/v1alpha1
kind: Suite
tests:
- name: ports
  template: template.yaml
  constraint: constraint.yaml
  cases:
  - name: free
    object: service.yaml
    assertions: [{violations: no}]
  - name: taken
    object: service.yaml
    inventory: [inventory.yaml]
    assertions:
    - {violations: 1, message: taken by c.rt}
    - {violations: "no", message: interns}
  - name: deleted
    object: review.yaml
    assertions: [{message: interns}]
  - name: later
    skip: true
