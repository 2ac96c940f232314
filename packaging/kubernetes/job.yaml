# Runs one prompt, within the `restricted` Pod Security Standard. It needs:
#   - an image with Remit and your project's toolchain, as docs/in-a-container.md builds one;
#   - the Secret `remit-keys`, whose entries become variables, such as ANTHROPIC_API_KEY;
#   - the claim `remit-work`, with the checkout in `project`, owned by user 1000.
# The session is kept on that claim, so a pod that replaces a lost one resumes it.
apiVersion: batch/v1
kind: Job
metadata:
  name: remit
spec:
  backoffLimit: 2
  activeDeadlineSeconds: 3600
  podFailurePolicy:
    rules:
      # Bad usage, a missing permission and a spent budget would only happen again.
      - action: FailJob
        onExitCodes: {containerName: remit, operator: In, values: [2, 3, 4]}
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: remit
          image: registry.example.com/remit-host:0.1.0
          command: [remit, run]
          args: [--session-id, $(JOB), --allow, "edit,bash", --max-cost, "5", Fix the failing test.]
          workingDir: /work/project
          envFrom:
            - secretRef: {name: remit-keys}
          env:
            - name: REMIT_HOME
              value: /work/remit
            - name: JOB
              valueFrom:
                fieldRef: {fieldPath: "metadata.labels['batch.kubernetes.io/controller-uid']"}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 4Gi}
          volumeMounts:
            - {name: work, mountPath: /work}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: work
          persistentVolumeClaim: {claimName: remit-work}
        - name: tmp
          emptyDir: {sizeLimit: 4Gi}
