# Three Quorate masters that restart one by one, each once the one before can vote again.
# This file has not been run on Kubernetes. The tests gate real restarts with the same command.
#
# Any pod can reach these masters, and could free or block a lock. So they need a password,
# which the servers, the probe and your clients take from one Secret:
#
#   password=$(openssl rand -hex 32)
#   kubectl create secret generic quorate --from-literal=password="$password" --from-literal=auth.conf="requirepass $password"
#
# Clients must list each pod by its own name, as the probe does. The Service's name will not do,
# because it leads to any of them. If your clients have a prefix or a MaxTTL of their own, give
# the probe the same in REDLOCK_PREFIX and REDLOCK_MAX_TTL.
#
# The disruption budget holds back node drains but not updates, so begin an update only while
# every pod is ready. Never use `redlock ready` as a liveness probe: it fails during a quarantine,
# and each restart begins a new one.
apiVersion: v1
kind: Service
metadata: {name: quorate}
spec:
  clusterIP: None
  publishNotReadyAddresses: true  # the probe and the clients must reach a pod in quarantine
  selector: {app: quorate}
  ports: [{port: 6379}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: quorate}
spec:
  serviceName: quorate
  replicas: 3
  podManagementPolicy: Parallel  # a new pod is not ready until a majority runs; updates still go one by one
  selector: {matchLabels: {app: quorate}}
  template:
    metadata: {labels: {app: quorate}}
    spec:
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: quorate}}}
      volumes:
        - {name: secret, secret: {secretName: quorate}}
      containers:
        - name: redis
          image: your-redis-with-redlock  # docker/Dockerfile, with the redlock binary added
          args: [redis-server, /usr/local/etc/redis/redis.conf, --include, /etc/quorate/auth.conf]
          volumeMounts:
            - {name: secret, mountPath: /etc/quorate, readOnly: true}
          env:
            - {name: REDLOCK_PASSWORD_FILE, value: /etc/quorate/password}
            - {name: REDLOCK_MASTERS, value: "quorate-0.quorate:6379,quorate-1.quorate:6379,quorate-2.quorate:6379"}
          readinessProbe:
            exec: {command: [sh, -c, 'exec redlock ready "$HOSTNAME.quorate:6379"']}
            initialDelaySeconds: 30  # as long as clients may cache the pod's old IP address
            periodSeconds: 5
            timeoutSeconds: 10       # the default of 1 s is too short beside a frozen master
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: quorate}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {app: quorate}}
