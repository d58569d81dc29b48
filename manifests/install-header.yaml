apiVersion: v1
kind: Namespace
metadata:
  name: allot-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
# `kubectl delete -f` would delete the CRDs, and every Tenant with them. This policy refuses that, and the finalizers keep
# it in force for a repeated delete. Helm needs neither: it honours the CRDs' helm.sh/resource-policy.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: allot-keep-crds
  finalizers: [allot.dev/keep-crds]
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [apiextensions.k8s.io], apiVersions: [v1], operations: [DELETE], resources: [customresourcedefinitions]}
  validations:
    - expression: oldObject.spec.group != 'allot.dev'
      reason: Forbidden
      message: >-
        this CRD is kept, since deleting it would delete all of its objects. During an uninstall this refusal is
        expected. To delete the CRD too, see "Uninstall" in docs/install.md
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: allot-keep-crds
  finalizers: [allot.dev/keep-crds]
spec:
  policyName: allot-keep-crds
  validationActions: [Deny]
