# A pod for each queued job of the pool `build`. It needs KEDA, and a Prometheus that scrapes the servers' /metrics.
#   kubectl -n lockstep create secret generic lockstep-pool-build --from-literal=token=...
# A job in such a pod can read the pool's token, so never give this pool `outsiders = true`.
apiVersion: keda.sh/v1alpha1
kind: ScaledJob
metadata:
  name: lockstep-build
spec:
  pollingInterval: 10
  maxReplicaCount: 20
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.monitoring:9090
        # KEDA takes away the pods that it has. Every server reports the same figures.
        query: max(lockstep_jobs_queued{pool="build"} + lockstep_jobs_running{pool="build"})
        threshold: "1"
  jobTargetRef:
    backoffLimit: 0
    template:
      spec:
        restartPolicy: Never
        automountServiceAccountToken: false
        enableServiceLinks: false
        securityContext: { runAsNonRoot: true, runAsUser: 10001, seccompProfile: { type: RuntimeDefault } }
        containers:
          - name: worker
            # Build it with a BASE that has your compilers.
            image: lockstep
            args: [worker, --once, --idle, 5m]
            env:
              - { name: LOCKSTEP_SERVER, value: "http://lockstep" }
              - { name: LOCKSTEP_ISOLATION, value: none }
              - { name: LOCKSTEP_DATA, value: /work/data }
              - name: LOCKSTEP_TOKEN
                valueFrom: { secretKeyRef: { name: lockstep-pool-build, key: token } }
            resources:
              requests: { cpu: "8", memory: 16Gi, ephemeral-storage: 50Gi }
            securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
            volumeMounts:
              - { name: work, mountPath: /work }
        volumes:
          - { name: work, emptyDir: {} }
