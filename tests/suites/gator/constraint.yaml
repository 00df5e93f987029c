apiVersion: constraints.gatekeeper.sh/v1beta1
kind: UniquePort
metadata:
  name: unique-port
spec:
  match: {kinds: [{apiGroups: [""], kinds: [Service]}]}
