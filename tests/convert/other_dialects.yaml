apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: no-latest}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
  variables:
    - name: images
      expression: object.spec.containers.orValue([]).map(c, c.image)
  validations:
    - expression: cel.bind(tag, ':latest', variables.images.all(i, !i.endsWith(tag) || i in exceptions.allowedImages))
      message: Name a version.
  auditAnnotations:
    - {key: images, valueExpression: "variables.images.join(',')"}
---
apiVersion: policies.kyverno.io/v1
kind: PolicyException
metadata: {name: legacy, namespace: default}
spec:
  policyRefs: [{name: no-latest, kind: ValidatingPolicy}]
  matchConditions: [{name: named, expression: "object.metadata.name == 'legacy'"}]
---
apiVersion: policies.kyverno.io/v1
kind: PolicyException
metadata: {name: tools, namespace: default}
spec:
  policyRefs: [{name: no-latest, kind: ValidatingPolicy}]
  matchConditions: [{name: named, expression: "object.metadata.name == 'tools'"}]
  images: ["tools:latest"]
---
apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata: {name: repos}
spec:
  crd: {spec: {names: {kind: Repos}}}
  targets:
    - target: admission.k8s.gatekeeper.sh
      rego: |
        package repos
        import data.lib.pods.containers
        violation[{"msg": msg}] {
          c := containers[_]
          startswith(c.image, input.parameters.banned[_])
          not c.securityContext.runAsNonRoot
          msg := sprintf("%v has a banned image", [c.name])
        }
      libs:
        - |
          package lib.pods
          containers[c] { c := input.review.object.spec.containers[_] }
          containers[c] { c := input.review.object.spec.initContainers[_] }
---
apiVersion: constraints.gatekeeper.sh/v1beta1
kind: Repos
metadata: {name: banned-repos}
spec:
  match:
    kinds: [{apiGroups: [""], kinds: [Pod]}]
    excludedNamespaces: ["kube-*"]
  parameters: {banned: [old/, test/]}
---
apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata: {name: keys}
spec:
  crd:
    spec:
      names: {kind: Keys}
      validation:
        openAPIV3Schema:
          type: object
          properties: {most: {type: integer, default: 1}, free: {type: array, items: {type: string}}}
  targets:
    - target: admission.k8s.gatekeeper.sh
      code:
        - engine: K8sNativeValidation
          source:
            validations:
              - expression: variables.anyObject.?data.orValue({}).filter(k, !(k in variables.params.free)).size() <= variables.params.most
                message: Too many keys.
---
apiVersion: constraints.gatekeeper.sh/v1beta1
kind: Keys
metadata: {name: few-keys}
spec:
  match:
    kinds: [{apiGroups: [""], kinds: [ConfigMap]}]
    labelSelector: {matchLabels: {small: "yes"}}
  parameters: {free: [note]}
