# A campaign as a KubeRay RayJob. UNTESTED: no Kubernetes cluster has run this file.
#
# Build the image from a Ray 2.61 GPU image, with g++ and `pip install '.[cluster]'` of this repository.
# Create the secret `misfuse` with RAY_AUTH_TOKEN, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: misfuse-nightly
spec:
  entrypoint: misfuse run -t torch --time 8h --address auto --corpus s3://your-bucket/nightly
  shutdownAfterJobFinishes: true
  submitterPodTemplate:
    spec:
      restartPolicy: Never
      containers:
        - &container
          name: ray
          image: your-image-with-misfuse
          env: [{ name: RAY_AUTH_MODE, value: token }]
          envFrom: [{ secretRef: { name: misfuse } }]
  rayClusterSpec:
    headGroupSpec:
      rayStartParams: { num-cpus: "0" } # the head only coordinates
      template:
        spec:
          containers:
            - <<: *container
              resources: { limits: { cpu: "2", memory: 8Gi } }
    workerGroupSpecs:
      - groupName: gpus
        replicas: 4
        rayStartParams: {}
        template:
          spec:
            containers:
              - <<: *container
                resources: { limits: { cpu: "4", memory: 24Gi, nvidia.com/gpu: "1" } }
