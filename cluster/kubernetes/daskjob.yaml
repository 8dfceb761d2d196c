# Runs a job file on Kubernetes, with the Dask operator. The image's /etc/dask/facescale.yaml requires TLS.
#
#   cluster/make-keys keys
#   kubectl create secret tls facescale-tls --cert keys/tls.crt --key keys/tls.key
#   kubectl create secret generic facescale-storage --from-env-file storage.env  # AWS_ACCESS_KEY_ID=... and so on
#   kubectl create configmap facescale-job --from-file job.toml=jobs/identify.toml
#   kubectl apply --filename cluster/kubernetes/daskjob.yaml
#
# Change the image, DATA and DAY. If you change the name, change it in the selector and the address too.
apiVersion: kubernetes.dask.org/v1
kind: DaskJob
metadata:
  name: facescale
spec:
  job:
    spec:
      restartPolicy: OnFailure  # the same command resumes
      activeDeadlineSeconds: 86400  # so that a job that can never succeed gives its workers back
      automountServiceAccountToken: false
      securityContext: &user {runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000}
      volumes:
        - &keys {name: tls, secret: {secretName: facescale-tls, defaultMode: 288}}  # 0440
        - {name: job, configMap: {name: facescale-job}}
      containers:
        - name: job
          image: &image registry.example/facescale:0.1.0
          args: [facescale, run, /etc/facescale/job/job.toml, --scheduler, $(DASK_SCHEDULER_ADDRESS)]
          env:
            - &address {name: DASK_SCHEDULER_ADDRESS, value: "tls://facescale-scheduler:8786"}  # the operator's is tcp
            - {name: DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT, value: 300s}  # the scheduler starts at the same time
            - {name: DATA, value: "s3://faces"}
            - {name: DAY, value: "2026-05-01"}
          envFrom: &storage
            - secretRef: {name: facescale-storage}
          volumeMounts:
            - &mount {name: tls, mountPath: /etc/facescale/tls, readOnly: true}
            - {name: job, mountPath: /etc/facescale/job, readOnly: true}
          resources:
            requests: {cpu: "1", memory: 2Gi}
  cluster:
    spec:
      scheduler:
        spec:
          automountServiceAccountToken: false
          securityContext: *user
          volumes: [*keys]
          containers:
            - name: scheduler
              image: *image
              args: [dask, scheduler, --protocol, tls, --port, "8786", --no-dashboard, --dashboard-address, "127.0.0.1:0"]
              ports:
                - {name: tcp-comm, containerPort: 8786, protocol: TCP}
              readinessProbe:
                tcpSocket: {port: tcp-comm}
              volumeMounts: [*mount]
              resources:
                requests: {cpu: "1", memory: 2Gi}
        service:
          type: ClusterIP
          selector:
            dask.org/cluster-name: facescale
            dask.org/component: scheduler
          ports:
            - {name: tcp-comm, port: 8786, targetPort: tcp-comm, protocol: TCP}
      worker:
        replicas: 8
        spec:
          automountServiceAccountToken: false
          securityContext: *user
          volumes: [*keys]
          containers:
            - name: worker
              image: *image
              args: [dask, worker, $(DASK_SCHEDULER_ADDRESS), --name, $(DASK_WORKER_NAME), --nthreads, "2",
                     --memory-limit, 4GiB, --no-dashboard, --dashboard-address, "127.0.0.1:0"]
              env: [*address]
              envFrom: *storage
              volumeMounts: [*mount]
              resources:
                requests: {cpu: "2", memory: 4Gi}
                limits: {memory: 4Gi}
