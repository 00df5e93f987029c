apiVersion: v1
kind: Pod
metadata:
  name: everything
  labels: {}
  annotations: {container.apparmor.security.beta.kubernetes.io/app: localhost/web}
spec:
  hostPID: false
  hostUsers: true
  hostname: ""
  nodeSelector: {}
  affinity: {}
  serviceAccount: web
  automountServiceAccountToken: false
  misspelt: true
  dnsConfig: {options: [{name: edns0, value: ""}]}
  initContainers:
    - {name: setup, image: "busybox:latest", resources: {limits: {memory: 1.5Gi}}}
  containers:
    - name: app
      image: registry.example.com:5000/app
      args: []
      tty: false
      securityContext: {privileged: false, runAsUser: 0, capabilities: {add: []}}
      resources: {limits: {cpu: 2, memory: 1024Mi}, requests: {cpu: 0.0001}}
      ports: [{containerPort: 80, hostPort: 0}]
      env:
        - {name: EMPTY, value: ""}
        - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
        - {name: CPU, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}
      livenessProbe: {httpGet: {port: 80}, initialDelaySeconds: 0, timeoutSeconds: 0}
      readinessProbe: {grpc: {port: 81}}
      lifecycle: {preStop: {httpGet: {port: web}}}
      volumeMounts: [{name: bare, mountPath: /data, readOnly: false}]
    - {name: pinned, image: "app@sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"}
  volumes:
    - {name: bare}
    - {name: small, emptyDir: {sizeLimit: 0.5Gi}}
    - {name: host, hostPath: {path: /tmp}}
    - {name: settings, configMap: {name: settings, optional: false}}
    - {name: keys, secret: {secretName: keys, defaultMode: 0}}
    - {name: token, projected: {sources: [{serviceAccountToken: {path: token}}]}}
    - {name: driver, csi: {driver: csi.example.com, readOnly: false}}
    - {name: disk, rbd: {monitors: [a], image: b}}
    - name: scratch
      ephemeral: {volumeClaimTemplate: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}}
---
apiVersion: v1
kind: Pod
metadata: {name: on-the-host}
spec:
  hostNetwork: true
  resources: {limits: {cpu: 2, memory: 1Gi}}
  containers:
    - {name: a, image: "app:1", ports: [{containerPort: 80}], resources: {requests: {cpu: 100m}}}
    - {name: b, image: "app:1", resources: {limits: {cpu: 0.5}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 0
  paused: false
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}, creationTimestamp: null}
    spec:
      hostNetwork: true
      containers: [{name: app, image: app, ports: [{containerPort: 80}], resources: {limits: {cpu: 1}}}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent}
spec:
  selector: {matchLabels: {app: agent}}
  template: {metadata: {labels: {app: agent}}, spec: {containers: [{name: app, image: app}]}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: store}
spec:
  selector: {matchLabels: {app: store}}
  template: {metadata: {labels: {app: store}}, spec: {containers: [{name: app, image: app}]}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], storageClassName: "", resources: {requests: {storage: 1000M}}}
---
apiVersion: apps/v1
kind: ReplicaSet
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: app, image: app}]}}
---
apiVersion: v1
kind: ReplicationController
metadata: {name: web}
spec:
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: app, image: app}]}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: once}
spec:
  template: {metadata: {labels: {app: once}}, spec: {restartPolicy: Never, containers: [{name: app, image: app}]}}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: nightly}
spec:
  schedule: "@daily"
  jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: app, image: app}]}}}}
---
apiVersion: v1
kind: Service
metadata: {name: inside}
spec: {ports: [{port: 80, targetPort: 0}], selector: {app: web}}
---
apiVersion: v1
kind: Service
metadata: {name: headless}
spec: {clusterIP: None}
---
apiVersion: v1
kind: Service
metadata: {name: outside}
spec: {type: LoadBalancer, sessionAffinity: ClientIP, ports: [{port: 443, targetPort: https}]}
---
apiVersion: v1
kind: Service
metadata: {name: alias}
spec: {type: ExternalName, externalName: example.com}
---
apiVersion: v1
kind: Secret
metadata: {name: keys}
data: {kept: YQ==, replaced: YQ==}
stringData: {replaced: example}
---
apiVersion: v1
kind: Namespace
metadata: {name: shop, namespace: ignored}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: web}
spec: {ingress: [], egress: [{ports: [{port: 53}]}, {}]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: readers}
roleRef: {kind: ClusterRole, name: view}
subjects: [{kind: Group, name: readers}, {kind: ServiceAccount, name: web, apiGroup: ""}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: nothing}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: fast}
provisioner: csi.example.com
