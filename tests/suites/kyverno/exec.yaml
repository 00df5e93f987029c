apiVersion: v1
kind: PodExecOptions
metadata: {name: shell}
command: [sh]
