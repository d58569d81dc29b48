# Rendered from manifests/install-header.yaml and manifests/chart by `UPDATE=1 tests/run --test cluster install_yaml`. Do not edit.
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
---
# Source: allot/templates/deployment.yaml
# Not system-cluster-critical, which GKE allows outside kube-system only under a special quota.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: allot
  labels:
    app.kubernetes.io/name: allot
    app.kubernetes.io/version: "0.2.0"
value: 1000000000
description: For Allotment's replicas, without which no environment can be created or resized.

---
# Source: allot/templates/deployment.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: allot
  namespace: "allot-system"
  labels:
    app.kubernetes.io/name: allot
    app.kubernetes.io/version: "0.2.0"
spec:
  maxUnavailable: 1
  # A replica that answers nothing must not hold up a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: allot
---
# Source: allot/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: allot
  namespace: "allot-system"
  labels:
    app.kubernetes.io/name: allot
    app.kubernetes.io/version: "0.2.0"
---
# Source: allot/templates/crd-capacitypools.yaml
# Generated from src/api by `UPDATE=1 cargo test --lib crd`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: capacitypools.allot.dev
spec:
  group: allot.dev
  names:
    categories:
    - allot
    kind: CapacityPool
    plural: capacitypools
    singular: capacitypool
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - description: limits.cpu in status.capacity, or else requests.cpu
      jsonPath: .status.capacity['limits\.cpu','requests\.cpu']
      name: CPU-capacity
      type: string
    - description: limits.cpu in status.allocated, or else requests.cpu
      jsonPath: .status.allocated['limits\.cpu','requests\.cpu']
      name: CPU-allocated
      type: string
    - description: limits.cpu in status.left, or else requests.cpu
      jsonPath: .status.left['limits\.cpu','requests\.cpu']
      name: CPU-left
      type: string
    - description: limits.memory in status.capacity, or else requests.memory
      jsonPath: .status.capacity['limits\.memory','requests\.memory']
      name: Mem-capacity
      type: string
    - description: limits.memory in status.allocated, or else requests.memory
      jsonPath: .status.allocated['limits\.memory','requests\.memory']
      name: Mem-allocated
      type: string
    - description: limits.memory in status.left, or else requests.memory
      jsonPath: .status.left['limits\.memory','requests\.memory']
      name: Mem-left
      type: string
    - jsonPath: .status.nodes.counted
      name: Nodes
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Overdrawn")].status
      name: Overdrawn
      priority: 1
      type: string
    - jsonPath: .status.nodes.cordoned
      name: Cordoned
      priority: 1
      type: integer
    - jsonPath: .status.nodes.notReady
      name: Not-Ready
      priority: 1
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: >-
          A CapacityPool is what a set of nodes can carry. The budgets of the Tenants
          that name it in spec.poolName are drawn from it. It is for accounting only, and does
          not place pods.
        properties:
          spec:
            default: {}
            description: "Which nodes count, and how their allocatable becomes capacity: times overcommit, less reserved."
            properties:
              capacity:
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                description: "Fixed figures, by ResourceQuota key: for what nodes do not report, such as {requests.storage: 20Ti}, and for autoscaled clusters. Each replaces the nodes' allocatable and its overcommit; what is reserved still comes off."
                type: object
              nodeSelector:
                description: "The nodes of the pool, by label: all of them if it is empty. A node belongs to the first pool by name that selects it, with \"default\" last. Cordoned and NotReady nodes count; tainted control-plane nodes do not."
                nullable: true
                properties:
                  matchExpressions:
                    description: >-
                      matchExpressions is a list of label selector requirements. The requirements are
                      ANDed.
                    items:
                      description: >-
                        A label selector requirement is a selector that contains values, a key, and an
                        operator that relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies to.
                          type: string
                        operator:
                          description: >-
                            operator represents a key's relationship to a set of values. Valid operators
                            are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: >-
                            values is an array of string values. If the operator is In or NotIn, the values
                            array must be non-empty. If the operator is Exists or DoesNotExist, the values
                            array must be empty. This array is replaced during a strategic merge patch.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: >-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the
                      matchLabels map is equivalent to an element of matchExpressions, whose key field is
                      "key", the operator is "In", and the values array contains only "value". The
                      requirements are ANDed.
                    type: object
                type: object
              overcommit:
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                description: "A factor above 0 on the nodes' allocatable, by ResourceQuota key, such as {limits.cpu: 4}. It is 1 for a key that is not named."
                type: object
              reserved:
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                description: "What is kept back from tenants, by ResourceQuota key, such as {requests.cpu: 4} for system pods."
                type: object
              restricted:
                description: >-
                  ResourceQuota keys that are 0 for a tenant that does not budget them, such as
                  services.loadbalancers.
                items:
                  type: string
                type: array
              shortagePolicy:
                description: What a budget that does not fit its pool gets.
                enum:
                - Refuse
                - Warn
                nullable: true
                type: string
            type: object
          status:
            default:
              observedGeneration: -1
            description: Where the pool stands. Only Allotment writes it.
            nullable: true
            properties:
              allocated:
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                description: "What its loans and its tenants claim: each tenant the larger of its budget and what it has allocated."
                type: object
              capacity:
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                description: >-
                  The most that the tenants' budgets may add up to. A key that nodes can report
                  is 0 where no node has it; any other key that is not here is not limited.
                type: object
              claims:
                description: "The ledger: one claim for each tenant and loan. Its form is private to Allotment. Do not edit it."
                properties:
                  version:
                    description: The ledger's format.
                    type: integer
                type: object
                x-kubernetes-preserve-unknown-fields: true
              conditions:
                description: The conditions Ready and Overdrawn.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              extra:
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                description: >-
                  The part of allocated that is lent, or that tenants have borrowed above their
                  budgets.
                type: object
              left:
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                description: The capacity less what is allocated. It is negative when the pool is overdrawn.
                type: object
              lent:
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                description: The part of allocated that its loans claim, booked and overdue ones included.
                type: object
              loans:
                description: >-
                  The loans that it is charged for, in lines of NAME NAMESPACE AMOUNTS, up to 64
                  KiB.
                type: string
              nodes:
                default:
                  cordoned: 0
                  counted: 0
                  notReady: 0
                description: The nodes that the capacity comes from.
                properties:
                  cordoned:
                    default: 0
                    description: How many of the counted nodes are cordoned.
                    format: int32
                    type: integer
                  counted:
                    default: 0
                    description: >-
                      All the nodes of the pool, cordoned and NotReady ones included, so that a drain
                      moves no budget.
                    format: int32
                    type: integer
                  notReady:
                    default: 0
                    description: How many of the counted nodes are not Ready.
                    format: int32
                    type: integer
                type: object
              observedGeneration:
                description: >-
                  The metadata.generation that this status is for. It is -1 until Allotment has
                  written one.
                format: int64
                nullable: true
                type: integer
            type: object
            x-kubernetes-map-type: atomic
        title: CapacityPool
        type: object
    served: true
    storage: true
    subresources:
      status: {}

---
# Source: allot/templates/crd-loans.yaml
# Generated from src/api by `UPDATE=1 cargo test --lib crd`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: loans.allot.dev
spec:
  group: allot.dev
  names:
    categories:
    - allot
    kind: Loan
    plural: loans
    singular: loan
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.namespace
      name: Environment
      type: string
    - jsonPath: .spec.lender.name
      name: Lender
      type: string
    - jsonPath: .spec.amounts
      name: Amounts
      type: string
    - jsonPath: .status.state
      name: State
      type: string
    - jsonPath: .spec.start
      name: Start
      priority: 1
      type: string
    - jsonPath: .spec.end
      name: End
      type: string
    - jsonPath: .status.outstanding
      name: Outstanding
      priority: 1
      type: string
    - jsonPath: .spec.reason
      name: Reason
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: >-
          A Loan raises one environment's quota until a set time, out of what a Tenant or
          a CapacityPool has left. It changes no budget and no ask. At its end, or when it
          is deleted, the quota drops, and the lender gets its room back as the pods go.
          The name has 63 characters at most.
        properties:
          spec:
            description: Who lends what to which environment, and for how long.
            properties:
              amounts:
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                description: "What is added to the quota, by ResourceQuota key, such as {nvidia.com/gpu: 4}. Where only one of requests.X and limits.X is named, the other equals it."
                type: object
              end:
                description: >-
                  When the quota drops, in RFC 3339. Move it to extend the Loan, or to end it
                  early.
                format: date-time
                type: string
              lender:
                description: >-
                  Who is charged, from the moment that the Loan is admitted. If it is left out,
                  Allotment fills in the environment's own tenant. It cannot be changed.
                nullable: true
                properties:
                  kind:
                    description: Tenant or CapacityPool.
                    type: string
                  name:
                    description: Its name.
                    type: string
                required:
                - kind
                - name
                type: object
              namespace:
                description: The environment that gets the extra. It cannot be changed.
                type: string
              reason:
                description: What it is for, in up to 500 characters.
                nullable: true
                type: string
              start:
                description: >-
                  When the quota rises, in RFC 3339, such as 2027-01-09T00:00:00Z. Without it, at
                  once.
                format: date-time
                nullable: true
                type: string
            required:
            - amounts
            - end
            - namespace
            type: object
          status:
            default:
              observedGeneration: -1
            description: Where the Loan stands. Only Allotment writes it.
            nullable: true
            properties:
              conditions:
                description: >-
                  The condition Ready, which is True once the Loan is Scheduled, Active or Ended
                  as its spec says.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              endTime:
                description: The end, once it has come.
                format: date-time
                nullable: true
                type: string
              observedGeneration:
                description: >-
                  The metadata.generation that this status is for. It is -1 until Allotment has
                  written one.
                format: int64
                nullable: true
                type: integer
              outstanding:
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                description: "What the environment has of the Loan: all that is lent while it is Active, and what is still held while it is Overdue."
                type: object
              pairedAmounts:
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                description: "What is lent besides spec.amounts: the extended resource of a DeviceClass that it names, or the class of such a resource."
                type: object
              startTime:
                description: The start, once it has come.
                format: date-time
                nullable: true
                type: string
              state:
                description: How far a Loan has come.
                enum:
                - Waiting
                - Scheduled
                - Active
                - Overdue
                - Ended
                nullable: true
                type: string
            type: object
            x-kubernetes-map-type: atomic
        required:
        - spec
        title: Loan
        type: object
    served: true
    storage: true
    subresources:
      status: {}

---
# Source: allot/templates/crd-tenants.yaml
# Generated from src/api by `UPDATE=1 cargo test --lib crd`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: tenants.allot.dev
spec:
  group: allot.dev
  names:
    categories:
    - allot
    kind: Tenant
    plural: tenants
    singular: tenant
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - description: limits.cpu in status.budget, or else requests.cpu
      jsonPath: .status.budget['limits\.cpu','requests\.cpu']
      name: CPU-budget
      type: string
    - description: limits.cpu in status.allocated, or else requests.cpu
      jsonPath: .status.allocated['limits\.cpu','requests\.cpu']
      name: CPU-allocated
      type: string
    - description: limits.cpu in status.left, or else requests.cpu
      jsonPath: .status.left['limits\.cpu','requests\.cpu']
      name: CPU-left
      type: string
    - description: limits.memory in status.budget, or else requests.memory
      jsonPath: .status.budget['limits\.memory','requests\.memory']
      name: Mem-budget
      type: string
    - description: limits.memory in status.allocated, or else requests.memory
      jsonPath: .status.allocated['limits\.memory','requests\.memory']
      name: Mem-allocated
      type: string
    - description: limits.memory in status.left, or else requests.memory
      jsonPath: .status.left['limits\.memory','requests\.memory']
      name: Mem-left
      type: string
    - jsonPath: .status.environmentCount
      name: Envs
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - description: limits.cpu in status.extra, or else requests.cpu
      jsonPath: .status.extra['limits\.cpu','requests\.cpu']
      name: CPU-extra
      priority: 1
      type: string
    - description: limits.cpu in status.borrowed, or else requests.cpu
      jsonPath: .status.borrowed['limits\.cpu','requests\.cpu']
      name: CPU-borrowed
      priority: 1
      type: string
    - description: limits.memory in status.extra, or else requests.memory
      jsonPath: .status.extra['limits\.memory','requests\.memory']
      name: Mem-extra
      priority: 1
      type: string
    - description: limits.memory in status.borrowed, or else requests.memory
      jsonPath: .status.borrowed['limits\.memory','requests\.memory']
      name: Mem-borrowed
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Overdrawn")].status
      name: Overdrawn
      priority: 1
      type: string
    - jsonPath: .spec.poolName
      name: Pool
      priority: 1
      type: string
    - jsonPath: .spec.parentName
      name: Parent
      priority: 1
      type: string
    - jsonPath: .status.suspension.by
      name: Suspended-By
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: >-
          A Tenant is a budget that cannot be overdrawn. Each namespace with the label
          allot.dev/tenant=NAME (an environment) gets a ResourceQuota and a LimitRange out of
          it. The name is a label value, so it has 63 characters at most.
        properties:
          spec:
            default: {}
            description: >-
              The tenant's budget, and the defaults for its environments. With no budget, it
              may allot no cpu, memory, storage or accelerators.
            properties:
              budget:
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                description: "The most that the quotas of all environments may add up to, such as {limits.cpu: 32, limits.memory: 64Gi}. It takes any ResourceQuota key, and count/namespaces for the number of environments. Cpu, memory, requests.storage, accelerators and DeviceClasses are 0 unless named; any other key is not budgeted unless named."
                type: object
              defaults:
                description: >-
                  What every environment gets. It overrides the built-in values key by key, and
                  is overridden in turn by the environment's profile and by its annotations
                  allot.dev/quota and allot.dev/limit-range.
                nullable: true
                properties:
                  elastic:
                    description: "Whether the environment's quota grows and shrinks with its pods, volume claims and device claims: from quota, which it always has, up to max and what the tenant can give."
                    nullable: true
                    type: boolean
                  limitRange:
                    description: >-
                      Items of the environment's LimitRange, one for each type at most. They are
                      merged with the other layers by type, field and resource.
                    items:
                      description: Bounds and defaults for one type of object, as in a LimitRange.
                      properties:
                        default:
                          additionalProperties:
                            x-kubernetes-preserve-unknown-fields: true
                          description: The limit of a container that states none, by resource.
                          type: object
                        defaultRequest:
                          additionalProperties:
                            x-kubernetes-preserve-unknown-fields: true
                          description: >-
                            The request of a container that states neither a request nor a limit, by
                            resource.
                          type: object
                        max:
                          additionalProperties:
                            x-kubernetes-preserve-unknown-fields: true
                          description: The highest limit, or the largest volume claim, by resource.
                          type: object
                        maxLimitRequestRatio:
                          additionalProperties:
                            x-kubernetes-preserve-unknown-fields: true
                          description: The most that a limit may be as a multiple of its request, by resource.
                          type: object
                        min:
                          additionalProperties:
                            x-kubernetes-preserve-unknown-fields: true
                          description: "The least that may be requested, by resource, such as {cpu: 10m}."
                          type: object
                        type:
                          description: What the item applies to.
                          enum:
                          - Container
                          - Pod
                          - PersistentVolumeClaim
                          type: string
                      required:
                      - type
                      type: object
                    type: array
                  max:
                    additionalProperties:
                      x-kubernetes-preserve-unknown-fields: true
                    description: >-
                      The most that one environment's quota may be, by ResourceQuota key. A key that
                      would otherwise be unlimited gets this amount.
                    type: object
                  quota:
                    additionalProperties:
                      x-kubernetes-preserve-unknown-fields: true
                    description: "The hard limits of the environment's ResourceQuota, such as {limits.cpu: 2, limits.memory: 4Gi}. Where only limits.X is named, requests.X equals it."
                    type: object
                type: object
              max:
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                description: "The most that the tenant may hold with borrowing, by key of the budget, such as {limits.cpu: 48}. It borrows what its supplier has not allocated, and only for the extra of elastic environments. Of a key that is not here it borrows nothing."
                type: object
              owners:
                description: >-
                  Who may create and run this tenant's environments, and the tenants below it. It
                  needs the chart value selfService.
                items:
                  description: An RBAC subject.
                  properties:
                    apiGroup:
                      description: It follows from the kind, and may be left out.
                      nullable: true
                      type: string
                    kind:
                      description: User, Group or ServiceAccount.
                      type: string
                    name:
                      description: Its name.
                      type: string
                    namespace:
                      description: The namespace of a ServiceAccount.
                      nullable: true
                      type: string
                  required:
                  - kind
                  - name
                  type: object
                type: array
              parentName:
                description: >-
                  The Tenant that the budget is drawn from, in place of any pool. Every key that
                  the parent budgets is 0 here unless named. A tree has five levels at most.
                nullable: true
                type: string
              poolName:
                description: "The CapacityPool that the budget is drawn from: \"default\" unless named. A pool that does not exist limits nothing."
                nullable: true
                type: string
              pools:
                description: "Other CapacityPools, each of which supplies some keys of the budget in place of poolName, such as [{name: gpu, keys: [nvidia.com/gpu]}]."
                items:
                  description: A pool, and the keys of a budget that come from it.
                  properties:
                    keys:
                      description: Keys of the budget. Either side of a pair, such as limits.cpu, stands for both.
                      items:
                        type: string
                      type: array
                    name:
                      description: The name of the CapacityPool.
                      type: string
                  required:
                  - keys
                  - name
                  type: object
                type: array
              profiles:
                description: >-
                  Kinds of environment, such as dev and prod. A namespace picks one with the
                  label allot.dev/profile, and whoever may use the tenant may pick any. A profile
                  overrides the defaults key by key.
                items:
                  description: A kind of environment.
                  properties:
                    elastic:
                      description: "Whether the environment's quota grows and shrinks with its pods, volume claims and device claims: from quota, which it always has, up to max and what the tenant can give."
                      nullable: true
                      type: boolean
                    limitRange:
                      description: >-
                        Items of the environment's LimitRange, one for each type at most. They are
                        merged with the other layers by type, field and resource.
                      items:
                        description: Bounds and defaults for one type of object, as in a LimitRange.
                        properties:
                          default:
                            additionalProperties:
                              x-kubernetes-preserve-unknown-fields: true
                            description: The limit of a container that states none, by resource.
                            type: object
                          defaultRequest:
                            additionalProperties:
                              x-kubernetes-preserve-unknown-fields: true
                            description: >-
                              The request of a container that states neither a request nor a limit, by
                              resource.
                            type: object
                          max:
                            additionalProperties:
                              x-kubernetes-preserve-unknown-fields: true
                            description: The highest limit, or the largest volume claim, by resource.
                            type: object
                          maxLimitRequestRatio:
                            additionalProperties:
                              x-kubernetes-preserve-unknown-fields: true
                            description: The most that a limit may be as a multiple of its request, by resource.
                            type: object
                          min:
                            additionalProperties:
                              x-kubernetes-preserve-unknown-fields: true
                            description: "The least that may be requested, by resource, such as {cpu: 10m}."
                            type: object
                          type:
                            description: What the item applies to.
                            enum:
                            - Container
                            - Pod
                            - PersistentVolumeClaim
                            type: string
                        required:
                        - type
                        type: object
                      type: array
                    max:
                      additionalProperties:
                        x-kubernetes-preserve-unknown-fields: true
                      description: >-
                        The most that one environment's quota may be, by ResourceQuota key. A key that
                        would otherwise be unlimited gets this amount.
                      type: object
                    name:
                      description: The value of the label allot.dev/profile that picks this profile.
                      type: string
                    quota:
                      additionalProperties:
                        x-kubernetes-preserve-unknown-fields: true
                      description: "The hard limits of the environment's ResourceQuota, such as {limits.cpu: 2, limits.memory: 4Gi}. Where only limits.X is named, requests.X equals it."
                      type: object
                  required:
                  - name
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              shortagePolicy:
                description: What growth that does not fit a tenant's budget gets.
                enum:
                - Refuse
                - Wait
                - Warn
                nullable: true
                type: string
              suspend:
                description: >-
                  Whether new pods, Jobs, volume claims and device claims are stopped, here and
                  in the tenants below. What runs stays, and so do the grants. To lift it takes the
                  verb use on the parent or the pool.
                nullable: true
                type: boolean
              workloadPolicy:
                description: What a workload whose pods do not fit its environment gets.
                enum:
                - Warn
                - Refuse
                - Ignore
                nullable: true
                type: string
            type: object
          status:
            default:
              observedGeneration: -1
            description: Where the budget stands. Only Allotment writes it.
            nullable: true
            properties:
              allocated:
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                description: >-
                  What the environments, the tenants below it and its loans claim, including what
                  is received and what is held for requests that were just admitted.
                type: object
              blocked:
                description: "The environments in which a quota or a LimitRange is refusing pods: the 20 where that began first."
                items:
                  description: An environment in which a quota or a LimitRange is refusing pods.
                  properties:
                    message:
                      description: The same, with its numbers.
                      type: string
                    name:
                      description: The name of the namespace.
                      type: string
                    reason:
                      description: "What refuses the first of them: QuotaExceeded, LimitRange, LimitMissing or NoQuota."
                      type: string
                    since:
                      description: When pods were first seen to be refused.
                      format: date-time
                      type: string
                    workloads:
                      description: The first 5 workloads that lack pods, as KIND/NAME. `allot why` lists them all.
                      items:
                        type: string
                      type: array
                  required:
                  - message
                  - name
                  - reason
                  - since
                  - workloads
                  type: object
                type: array
              borrowed:
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                description: "What the tenant holds above its budget to pay for extra: within spec.max, and what is received."
                type: object
              budget:
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                description: "The budget in force: spec.budget in canonical form, with the built-in zeros and a 0 for each key that a pool restricts or the parent budgets. A key that is not here is not budgeted. While a cut waits, it is what is still allocated."
                type: object
              claims:
                description: "The ledger: one claim for each environment, child and loan. Its form is private to Allotment. Do not edit it."
                properties:
                  version:
                    description: The ledger's format.
                    type: integer
                type: object
                x-kubernetes-preserve-unknown-fields: true
              conditions:
                description: >-
                  The conditions Ready and Overdrawn, Suspended while there is a suspension, and
                  Shrinking while a budget cut waits.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              devicePairs:
                additionalProperties:
                  type: string
                description: >-
                  The key of each DeviceClass that has an extendedResourceName, with the key of
                  that resource. Where a budget, an ask or a loan names only one of the two, the
                  other equals it.
                type: object
              environmentCount:
                default: 0
                description: The number of environments.
                format: int32
                type: integer
              environments:
                description: >-
                  Every environment, in lines of STATE AMOUNTS [extra:AMOUNTS] NAME NAME…, where
                  AMOUNTS is what each has of the budget, and extra the part of that above its
                  grant.
                type: string
              extra:
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                description: "The part of allocated that environments hold above their grants for the time being: because they are elastic, or through loans."
                type: object
              holds:
                description: >-
                  The oldest 5 requests that were admitted, hold budget, and have not been seen
                  stored.
                items:
                  description: >-
                    Budget that is kept for a request which was admitted, and has not been seen
                    stored.
                  properties:
                    amounts:
                      additionalProperties:
                        x-kubernetes-preserve-unknown-fields: true
                      description: What it would have in all.
                      type: object
                    expirationTime:
                      description: When the hold ends by itself.
                      format: date-time
                      type: string
                    name:
                      description: The namespace or the Tenant that the request was for.
                      type: string
                  required:
                  - amounts
                  - expirationTime
                  - name
                  type: object
                type: array
              left:
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                description: >-
                  The budget and what is borrowed, less what is allocated. It is negative when
                  the tenant is overdrawn.
                type: object
              lent:
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                description: The part of allocated that its loans claim, booked and overdue ones included.
                type: object
              loans:
                description: >-
                  The loans that it is charged for, in lines of NAME NAMESPACE AMOUNTS, up to 64
                  KiB.
                type: string
              observedGeneration:
                description: >-
                  The metadata.generation that this status is for. It is -1 until Allotment has
                  written one.
                format: int64
                nullable: true
                type: integer
              override:
                description: The annotation allot.dev/override on this Tenant, if it has one.
                nullable: true
                properties:
                  expirationTime:
                    description: An hour after the annotation was set or changed. From then on it allows nothing.
                    format: date-time
                    type: string
                  reason:
                    description: The value of the annotation.
                    type: string
                required:
                - expirationTime
                - reason
                type: object
              received:
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                description: The part of borrowed that other tenants and pools have lent to its environments.
                type: object
              root:
                description: The tenant at the top of its tree, if it has a parent.
                nullable: true
                type: string
              suspension:
                description: How far its suspension has come, or the end of that.
                nullable: true
                properties:
                  by:
                    description: "The tenant that has spec.suspend: this one, or one above it. There is none while it resumes."
                    nullable: true
                    type: string
                  pending:
                    description: The number of environments, here and below, whose quotas have yet to follow.
                    format: int32
                    type: integer
                required:
                - pending
                type: object
              unready:
                description: "The environments whose grant is not in force: the oldest 20."
                items:
                  description: An environment whose grant is not in force.
                  properties:
                    lastUpdateTime:
                      description: When this entry last changed.
                      format: date-time
                      type: string
                    message:
                      description: The cause, with its numbers.
                      type: string
                    name:
                      description: The name of the namespace.
                      type: string
                    reason:
                      description: The cause in one word, such as BudgetShort.
                      type: string
                    state:
                      description: "Configuring: its quota is on the way. Waiting: its grant does not fit yet. Failed: it needs a person."
                      enum:
                      - Configuring
                      - Configured
                      - Waiting
                      - Failed
                      type: string
                  required:
                  - lastUpdateTime
                  - message
                  - name
                  - reason
                  - state
                  type: object
                type: array
              used:
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                description: >-
                  What pods, volumes and objects really use, here and in the tenants below. Its
                  updates are rate-limited, so it may lag.
                type: object
            type: object
            x-kubernetes-map-type: atomic
        title: Tenant
        type: object
    served: true
    storage: true
    subresources:
      status: {}

---
# Source: allot/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: allot
  labels:
    app.kubernetes.io/name: allot
    app.kubernetes.io/version: "0.2.0"
rules:
  # The accounts, and the ledger in their statuses.
  - {apiGroups: [allot.dev], resources: [tenants, capacitypools], verbs: [get, list, watch]}
  - {apiGroups: [allot.dev], resources: [tenants/status, capacitypools/status], verbs: [patch]}
  # Loans, with their status and the label allot.dev/ended. A change of a spec would need the verb `use`.
  - {apiGroups: [allot.dev], resources: [loans], verbs: [get, list, watch, patch]}
  - {apiGroups: [allot.dev], resources: [loans/status], verbs: [patch]}
  - {apiGroups: [allot.dev], resources: [capacitypools], verbs: [create]}
  # Grants and the pending label.
  - {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch, patch]}
  # RBAC cannot tie a create to a name.
  - {apiGroups: [""], resources: [resourcequotas, limitranges], verbs: [get, list, watch, create]}
  - {apiGroups: [""], resources: [resourcequotas, limitranges], resourceNames: [allot], verbs: [update, patch, delete]}
  # To tell a definition that is gone from an API server that is starting.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [tenants.allot.dev, capacitypools.allot.dev, loans.allot.dev]
    verbs: [get]
  # A pool's capacity.
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  # The devices that exist, and those that a namespace or a workload claims.
  - {apiGroups: [resource.k8s.io], resources: [deviceclasses, resourceslices], verbs: [list, watch]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims, resourceclaimtemplates], verbs: [get, list]}
  # What a namespace really uses, and whether a new grant would let all of that start again. Pods also say
  # whose address a caller has.
  - {apiGroups: [""], resources: [pods, persistentvolumeclaims, services], verbs: [list]}
  - {apiGroups: [batch], resources: [cronjobs], verbs: [list]}
  # The same, which workloads lack pods, and the pod template behind a `scale` or an autoscaler.
  - {apiGroups: [apps], resources: [deployments, statefulsets, daemonsets, replicasets], verbs: [get, list]}
  - {apiGroups: [batch], resources: [jobs], verbs: [get, list]}
  - {apiGroups: [""], resources: [replicationcontrollers], verbs: [get, list]}
  # The overhead of a pod's runtime.
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [get]}
  # Whose token a scraper shows.
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  # The verbs use, release and override, and whether that scraper may read the metrics.
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
  # Its own Events, and the warnings in which controllers tell of refused pods.
  - {apiGroups: [""], resources: [events], verbs: [create, list, watch]}
  # The caBundle.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [allot]
    verbs: [get, list, watch, patch]
---
# Source: allot/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: allot
  labels:
    app.kubernetes.io/name: allot
    app.kubernetes.io/version: "0.2.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: allot}
subjects:
  - {kind: ServiceAccount, name: allot, namespace: "allot-system"}
---
# Source: allot/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: allot
  namespace: "allot-system"
  labels:
    app.kubernetes.io/name: allot
    app.kubernetes.io/version: "0.2.0"
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [allot-ca], verbs: [get, list, watch, update]}
---
# Source: allot/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: allot
  namespace: "allot-system"
  labels:
    app.kubernetes.io/name: allot
    app.kubernetes.io/version: "0.2.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: allot}
subjects:
  - {kind: ServiceAccount, name: allot, namespace: "allot-system"}

---
# Source: allot/templates/deployment.yaml
apiVersion: v1
kind: Service
metadata:
  name: allot
  namespace: "allot-system"
  labels:
    app.kubernetes.io/name: allot
    app.kubernetes.io/version: "0.2.0"
spec:
  selector:
    app.kubernetes.io/name: allot
  ports:
    - {name: https, port: 443, targetPort: https}
    - {name: ops, port: 8081, targetPort: ops}
---
# Source: allot/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: allot
  namespace: "allot-system"
  labels:
    app.kubernetes.io/name: allot
    app.kubernetes.io/version: "0.2.0"
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: allot
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: allot
        app.kubernetes.io/version: 0.2.0
    spec:
      serviceAccountName: allot
      # The shutdown delay, and 15 s for the reviews under way.
      terminationGracePeriodSeconds: 50
      priorityClassName: "allot"
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: allot
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: allot
      securityContext:
        # The image names its user by number, and OpenShift can assign another.
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: allot
          image: "allot:0.2.0"
          imagePullPolicy: IfNotPresent
          args:
            - serve
            - --namespace=allot-system
            - --listen=[::]:10250
            - --ops-listen=[::]:8081
            # A busy node's kube-proxy can send calls to a pod for a quarter of a minute after its deletion.
            - --shutdown-delay=30
            - --log-level=info
            - --default-pool=true
            - --owner-pod-security=baseline
            - "--owner-roles=admin"
          ports:
            - {name: https, containerPort: 10250}
            - {name: ops, containerPort: 8081}
          readinessProbe:
            httpGet: {path: /readyz, port: ops}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: ops}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            limits:
              memory: 256Mi
            requests:
              cpu: 50m
              memory: 64Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
          terminationMessagePolicy: FallbackToLogsOnError
---
# Source: allot/templates/mutating-webhooks.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: allot
  labels:
    app.kubernetes.io/name: allot
    app.kubernetes.io/version: "0.2.0"
  annotations:
    # Else AKS rewrites each namespaceSelector, which shows as drift and conflicts with the next upgrade.
    admissions.enforcer/disabled: "true"
webhooks:
  # Writes the grant, again if a later webhook changed the ask.
  - name: namespaces.allot.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: allot, namespace: "allot-system", path: /mutate, port: 443}
    reinvocationPolicy: IfNeeded
    failurePolicy: Fail
    sideEffects: NoneOnDryRun
    timeoutSeconds: 10
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [namespaces, namespaces/status, namespaces/finalize]
        scope: Cluster
    # This matches the old object or the new, where a namespaceSelector would miss the label's removal.
    objectSelector:
      matchExpressions:
        - {key: allot.dev/tenant, operator: Exists}
    matchConditions:
      - name: allotment-metadata-changes
        expression: >-
          oldObject == null ||
          [[object.metadata, oldObject.metadata], [oldObject.metadata, object.metadata]].exists(pair,
            ['labels', 'annotations'].exists(field,
              field in pair[0] && pair[0][field].exists(key,
                key.startsWith('allot.dev/') &&
                !(field in pair[1] && key in pair[1][field] && pair[1][field][key] == pair[0][field][key]))))
  # Changes nothing. It refuses an invalid update before the schema does, whose 422 would make `kubectl apply --force`
  # delete the object.
  - name: specs.allot.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: allot, namespace: "allot-system", path: /mutate, port: 443}
    failurePolicy: Ignore
    sideEffects: None
    timeoutSeconds: 10
    rules:
      - {apiGroups: [allot.dev], apiVersions: [v1], operations: [UPDATE], resources: [tenants, capacitypools], scope: Cluster}
    matchConditions:
      - name: spec-changes
        expression: request.operation != 'UPDATE' || object.?spec.orValue({}) != oldObject.?spec.orValue({})
  # Fills in the lender, and likewise refuses an invalid spec before the schema does.
  - name: loans.allot.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: allot, namespace: "allot-system", path: /mutate, port: 443}
    failurePolicy: Fail
    sideEffects: None
    timeoutSeconds: 10
    rules:
      - {apiGroups: [allot.dev], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [loans], scope: Cluster}
    matchConditions:
      - name: spec-changes
        expression: request.operation != 'UPDATE' || object.?spec.orValue({}) != oldObject.?spec.orValue({})
  # Holds back what costs budget until a new environment's quota is enforced. It changes nothing, but a validating
  # webhook would come between a LimitRange's defaulting and its validation.
  - name: gate.allot.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: allot, namespace: "allot-system", path: /mutate, port: 443}
    failurePolicy: Fail
    sideEffects: None
    timeoutSeconds: 10
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods, persistentvolumeclaims]
        scope: Namespaced
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [services]
        scope: Namespaced
      - apiGroups: [resource.k8s.io]
        apiVersions: ["*"]
        operations: [CREATE]
        resources: [resourceclaims]
        scope: Namespaced
    namespaceSelector:
      matchExpressions:
        - {key: allot.dev/tenant, operator: Exists}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, "allot-system"]}
        - {key: allot.dev/pending, operator: In, values: [new]}
    matchConditions:
      - name: costs-budget
        expression: >-
          request.resource.resource != 'services' ||
          object.spec.type in ['NodePort', 'LoadBalancer'] &&
          (oldObject == null || oldObject.spec.type != object.spec.type)

---
# Source: allot/templates/validating-webhooks.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: allot
  labels:
    app.kubernetes.io/name: allot
    app.kubernetes.io/version: "0.2.0"
  annotations:
    # Else AKS rewrites each namespaceSelector, which shows as drift and conflicts with the next upgrade.
    admissions.enforcer/disabled: "true"
webhooks:
  - name: namespaces.allot.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: allot, namespace: "allot-system", path: /validate, port: 443}
    failurePolicy: Fail
    sideEffects: NoneOnDryRun
    timeoutSeconds: 10
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [namespaces, namespaces/status, namespaces/finalize]
        scope: Cluster
    # This matches the old object or the new, where a namespaceSelector would miss the label's removal.
    objectSelector:
      matchExpressions:
        - {key: allot.dev/tenant, operator: Exists}
    matchConditions:
      - name: allotment-metadata-changes
        expression: >-
          oldObject == null ||
          [[object.metadata, oldObject.metadata], [oldObject.metadata, object.metadata]].exists(pair,
            ['labels', 'annotations'].exists(field,
              field in pair[0] && pair[0][field].exists(key,
                key.startsWith('allot.dev/') &&
                !(field in pair[1] && key in pair[1][field] && pair[1][field][key] == pair[0][field][key]))))
  - name: tenants.allot.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: allot, namespace: "allot-system", path: /validate, port: 443}
    failurePolicy: Fail
    sideEffects: NoneOnDryRun
    timeoutSeconds: 10
    rules:
      - apiGroups: [allot.dev]
        apiVersions: [v1]
        operations: [CREATE, UPDATE, DELETE]
        resources: [tenants]
        scope: Cluster
    matchConditions:
      - name: spec-changes
        expression: request.operation != 'UPDATE' || object.?spec.orValue({}) != oldObject.?spec.orValue({})
  - name: loans.allot.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: allot, namespace: "allot-system", path: /validate, port: 443}
    failurePolicy: Fail
    sideEffects: NoneOnDryRun
    timeoutSeconds: 10
    rules:
      - {apiGroups: [allot.dev], apiVersions: [v1], operations: [CREATE, UPDATE, DELETE], resources: [loans], scope: Cluster}
    matchConditions:
      - name: spec-changes
        expression: request.operation != 'UPDATE' || object.?spec.orValue({}) != oldObject.?spec.orValue({})
  # A bad pool overdraws no tenant, and its status reports it, so this one may be skipped.
  - name: capacitypools.allot.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: allot, namespace: "allot-system", path: /validate, port: 443}
    failurePolicy: Ignore
    sideEffects: None
    timeoutSeconds: 10
    rules:
      - apiGroups: [allot.dev]
        apiVersions: [v1]
        operations: [CREATE, UPDATE, DELETE]
        resources: [capacitypools]
        scope: Cluster
    matchConditions:
      - name: spec-changes
        expression: request.operation != 'UPDATE' || object.?spec.orValue({}) != oldObject.?spec.orValue({})
      # A replica creates the pool `default` before any is ready to review it.
      - name: not-allotment
        expression: request.userInfo.username != 'system:serviceaccount:allot-system:allot'
  - name: workloads.allot.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: allot, namespace: "allot-system", path: /validate, port: 443}
    failurePolicy: Ignore
    sideEffects: None
    timeoutSeconds: 3
    namespaceSelector:
      matchExpressions:
        - {key: allot.dev/tenant, operator: Exists}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, "allot-system"]}
    matchConditions:
      # Kubernetes' controllers, the autoscaler among them, act as one of these. Nobody would read what they were told.
      - name: not-kubernetes
        expression: >-
          request.userInfo.username != 'system:kube-controller-manager' &&
          !request.userInfo.username.startsWith('system:serviceaccount:kube-system:')
      # A Job that a person makes from a CronJob names that as its controller.
      - name: not-owned-by-a-controller
        expression: >-
          !object.metadata.?ownerReferences.orValue([]).exists(owner,
          owner.?controller.orValue(false) && owner.kind != 'CronJob')
      - name: spec-changes
        expression: request.operation != 'UPDATE' || object.?spec.orValue({}) != oldObject.?spec.orValue({})
      - name: not-scaled-down
        expression: >-
          request.kind.kind != 'Scale' || object.?spec.?replicas.orValue(0) > oldObject.?spec.?replicas.orValue(0)
    rules:
      - apiGroups: [apps]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources:
          [deployments, deployments/scale, statefulsets, statefulsets/scale, replicasets, replicasets/scale, daemonsets]
        scope: Namespaced
      - apiGroups: [batch]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [jobs, cronjobs]
        scope: Namespaced
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [replicationcontrollers, replicationcontrollers/scale]
        scope: Namespaced
      - apiGroups: [autoscaling]
        apiVersions: [v2]
        operations: [CREATE, UPDATE]
        resources: [horizontalpodautoscalers]
        scope: Namespaced
  - name: quotas-and-limitranges.allot.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: allot, namespace: "allot-system", path: /validate, port: 443}
    failurePolicy: Ignore
    sideEffects: None
    timeoutSeconds: 3
    namespaceSelector:
      matchExpressions:
        - {key: allot.dev/tenant, operator: Exists}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, "allot-system"]}
    matchConditions:
      # Kubernetes' controllers, the autoscaler among them, act as one of these. Nobody would read what they were told.
      - name: not-kubernetes
        expression: >-
          request.userInfo.username != 'system:kube-controller-manager' &&
          !request.userInfo.username.startsWith('system:serviceaccount:kube-system:')
      # A Job that a person makes from a CronJob names that as its controller.
      - name: not-owned-by-a-controller
        expression: >-
          !object.metadata.?ownerReferences.orValue([]).exists(owner,
          owner.?controller.orValue(false) && owner.kind != 'CronJob')
      - name: spec-changes
        expression: request.operation != 'UPDATE' || object.?spec.orValue({}) != oldObject.?spec.orValue({})
      - name: not-managed
        expression: object.metadata.name != 'allot'
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [resourcequotas, limitranges]
        scope: Namespaced
  # Raises an elastic quota just before Kubernetes checks it. Without an answer, the quota holds as it stands.
  - name: elastic.allot.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: allot, namespace: "allot-system", path: /validate, port: 443}
    failurePolicy: Ignore
    sideEffects: NoneOnDryRun
    timeoutSeconds: 3
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods, persistentvolumeclaims]
        scope: Namespaced
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [pods/resize, persistentvolumeclaims]
        scope: Namespaced
      - apiGroups: [resource.k8s.io]
        apiVersions: ["*"]
        operations: [CREATE]
        resources: [resourceclaims]
        scope: Namespaced
    namespaceSelector:
      matchExpressions:
        - {key: allot.dev/tenant, operator: Exists}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, "allot-system"]}
        - {key: allot.dev/elastic, operator: In, values: ["true"]}
    matchConditions:
      - name: may-cost-more
        expression: >-
          request.operation == 'CREATE' || request.resource.resource == 'pods' ||
          object.spec.resources != oldObject.spec.resources
  # Keeps new pods off a ResourceClaim that has outlived its loan. The webhook above does that in elastic environments.
  - name: shared-claims.allot.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: allot, namespace: "allot-system", path: /validate, port: 443}
    failurePolicy: Ignore
    sideEffects: NoneOnDryRun
    timeoutSeconds: 3
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods], scope: Namespaced}
    namespaceSelector:
      matchExpressions:
        - {key: allot.dev/tenant, operator: Exists}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, "allot-system"]}
        - {key: allot.dev/elastic, operator: NotIn, values: ["true"]}
    matchConditions:
      - name: names-a-resource-claim
        expression: has(object.spec.resourceClaims) && object.spec.resourceClaims.exists(c, has(c.resourceClaimName))
  # The replicas send dry runs through this one, to learn which addresses the API servers call from.
  - name: callers.allot.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: allot, namespace: "allot-system", path: /caller, port: 443}
    failurePolicy: Ignore
    sideEffects: None
    timeoutSeconds: 5
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [events]
        scope: Namespaced
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: "allot-system"}
    objectSelector:
      matchLabels: {allot.dev/echo: "true"}

---
# Source: allot/templates/flow-schema.yaml
# A request keeps its seat in the API server while a webhook reviews it. By default Allotment would share a priority
# level with every other ServiceAccount, so a burst from a GitOps tool could take the seats that its own reviews need.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: allot
  labels:
    app.kubernetes.io/name: allot
    app.kubernetes.io/version: "0.2.0"
spec:
  priorityLevelConfiguration: {name: workload-high}
  matchingPrecedence: 1000
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: allot, namespace: "allot-system"}
      resourceRules:
        - {verbs: ["*"], apiGroups: ["*"], resources: ["*"], clusterScope: true, namespaces: ["*"]}

---
# Source: allot/templates/guard-policy.yaml
# The API server enforces this by itself, so it holds, and the glass can be broken, while Allotment is down.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: allot-guard
  labels:
    app.kubernetes.io/name: allot
    app.kubernetes.io/version: "0.2.0"
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchExpressions:
        - {key: allot.dev/tenant, operator: Exists}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, "allot-system"]}
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE, DELETE]
        resources: [resourcequotas, limitranges]
  matchConditions:
    # Not resourceNames, which a deletecollection would pass by.
    - name: named-allot
      expression: "(oldObject == null ? object : oldObject).metadata.name == 'allot'"
    # The namespace controller can be ahead of the cache that namespaceObject comes from.
    - name: not-a-controller
      expression: >-
        !(request.userInfo.username in
        ['system:serviceaccount:allot-system:allot', 'system:serviceaccount:kube-system:namespace-controller'])
  variables:
    - name: tenant
      expression: namespaceObject.metadata.labels['allot.dev/tenant']
    # An override can overdraw every tenant above this one. A stored object says which is at the top.
    - name: root
      expression: >-
        oldObject == null ? variables.tenant :
        oldObject.metadata.?annotations[?'allot.dev/root'].orValue(variables.tenant)
    - name: same
      expression: >-
        request.operation == 'UPDATE' && object.?spec == oldObject.?spec &&
        object.metadata.?labels == oldObject.metadata.?labels &&
        object.metadata.?annotations == oldObject.metadata.?annotations
    # Re-encryption and restores write an object back as it is, but for its managedFields. A namespace that is being
    # deleted may lose these objects and their finalizers; an edit would still be believed.
    - name: harmless
      expression: >-
        has(namespaceObject.metadata.deletionTimestamp) ? request.operation != 'UPDATE' || variables.same :
        variables.same && object.metadata.?finalizers == oldObject.metadata.?finalizers &&
        dyn(object.metadata).?ownerReferences == dyn(oldObject.metadata).?ownerReferences
    # On either object, so that the annotation can be removed.
    - name: overridden
      expression: >-
        [object, oldObject].exists(o, o != null && has(o.metadata.annotations) &&
        'allot.dev/override' in o.metadata.annotations)
  validations:
    # A restore creates these objects, and the controller then checks them.
    - expression: variables.harmless || variables.overridden || request.operation == 'CREATE'
      reason: Forbidden
      messageExpression: >-
        'Allotment manages this ' + request.kind.kind + ' for tenant "' + variables.tenant +
        '". To change it, change the ask: allot set ' +
        (request.kind.kind == 'LimitRange' ?
        'limit-range ' + request.namespace + ' Container.max.cpu=AMOUNT' :
        'namespace ' + request.namespace + ' KEY=AMOUNT') + ' --overwrite' +
        '. In an emergency, first annotate this object with allot.dev/override=REASON.'
    - expression: >-
        variables.harmless || !variables.overridden ||
        authorizer.group('allot.dev').resource('tenants').name(variables.root).check('override').allowed()
      reason: Forbidden
      messageExpression: >-
        'the annotation allot.dev/override needs the RBAC verb "override" on tenant "' + variables.root +
        '", which you lack. A cluster admin can grant it, or make the change.'
---
# Source: allot/templates/labels-policy.yaml
# Kubernetes, providers and other webhooks act on a namespace's labels and annotations, so a tenant's users may change
# only those on an allow-list. The API server enforces this by itself, also while Allotment is down.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: allot-owner-labels
  labels:
    app.kubernetes.io/name: allot
    app.kubernetes.io/version: "0.2.0"
spec:
  failurePolicy: Fail
  matchConstraints:
    objectSelector:
      matchExpressions:
        - {key: allot.dev/tenant, operator: Exists}
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [namespaces, namespaces/status, namespaces/finalize]
  matchConditions:
    # Controllers that label every namespace are exempt. One expression may ask the authorizer only twice.
    - name: cannot-change-every-namespace
      expression: "!['patch', 'update'].exists(verb, authorizer.group('').resource('namespaces').check(verb).allowed())"
    - name: not-admin
      expression: "!authorizer.group('allot.dev').resource('tenants').check('patch').allowed()"
  variables:
    - name: before
      expression: "oldObject == null ? dyn({}) : dyn(oldObject.metadata)"
    - name: after
      expression: dyn(object.metadata)
    - name: oldAnnotations
      expression: variables.before.?annotations.orValue({})
    - name: newAnnotations
      expression: variables.after.?annotations.orValue({})
    - name: changedAnnotations
      expression: >-
        variables.newAnnotations.filter(key, variables.oldAnnotations[?key] != variables.newAnnotations[?key]) +
        variables.oldAnnotations.filter(key, !(key in variables.newAnnotations))
    - name: unlistedAnnotations
      expression: >-
        variables.changedAnnotations.filter(key, !["allot.dev/*","kubernetes.io/description","kubectl.kubernetes.io/*","helm.sh/*","meta.helm.sh/*","argocd.argoproj.io/*","kustomize.toolkit.fluxcd.io/*"]
        .exists(pattern, pattern.endsWith('*') ? key.startsWith(pattern.replace('*', '')) : key == pattern))
    - name: oldLabels
      expression: variables.before.?labels.orValue({})
    - name: newLabels
      expression: variables.after.?labels.orValue({})
    - name: changedLabels
      expression: >-
        variables.newLabels.filter(key, variables.oldLabels[?key] != variables.newLabels[?key]) +
        variables.oldLabels.filter(key, !(key in variables.newLabels))
    - name: unlistedLabels
      expression: >-
        variables.changedLabels.filter(key, !["allot.dev/*","kubernetes.io/metadata.name","app.kubernetes.io/*","applyset.kubernetes.io/part-of","helm.sh/chart","argocd.argoproj.io/instance","kustomize.toolkit.fluxcd.io/*","helm.toolkit.fluxcd.io/*","pod-security.kubernetes.io/warn","pod-security.kubernetes.io/warn-version"]
        .exists(pattern, pattern.endsWith('*') ? key.startsWith(pattern.replace('*', '')) : key == pattern))
    # Their values are checked instead, whatever ownerLabels says.
    - name: podSecurityLabels
      expression: >-
        variables.changedLabels.filter(key, key.matches('^pod-security[.]kubernetes[.]io/(enforce|audit)(-version)?$'))
    - name: strictness
      expression: "{'privileged': 0, 'baseline': 1, 'restricted': 2}"
    # A pinned version lacks later checks. Without a level, the minimum is ownerPodSecurity, and at least baseline.
    - name: loosenedLabels
      expression: >-
        variables.podSecurityLabels.filter(key, key.endsWith('-version') ?
        variables.newLabels[?key].orValue('latest') != 'latest' :
        variables.strictness[?variables.newLabels[?key].orValue('')].orValue(0) <
        variables.strictness[?variables.oldLabels[?key].orValue('baseline')].orValue(2))
    # `helm install --create-namespace` sets the label `name`. Any other value could pass for another namespace.
    - name: refusedKeys
      expression: >-
        variables.unlistedLabels.filter(key, !(key in variables.podSecurityLabels) &&
        !(key == 'name' && variables.newLabels[?key].orValue('') == object.metadata.name))
        .map(key, 'label ' + key) + variables.unlistedAnnotations.map(key, 'annotation ' + key)
    - name: hasVerbLabel
      expression: >-
        authorizer.group('').resource('namespaces').namespace(object.metadata.name).name(object.metadata.name)
        .check('label').allowed()
  validations:
    - expression: size(variables.loosenedLabels) == 0 || variables.hasVerbLabel
      reason: Forbidden
      messageExpression: >-
        'the label ' + variables.loosenedLabels[0] + ' may only be made stricter: an owner may not lower or remove a ' +
        'Pod Security level, or pin its version. Ask a cluster admin'
    # On an update the webhook sets this label. On a create it would lock out the owners of every ancestor.
    - expression: oldObject != null || !('allot.dev/owners-withheld' in variables.newLabels)
      reason: Forbidden
      message: only Allotment sets the label allot.dev/owners-withheld. Remove it from the manifest
    - expression: size(variables.refusedKeys) == 0 || variables.hasVerbLabel
      reason: Forbidden
      messageExpression: >-
        'an owner may not set, change or remove the ' + variables.refusedKeys[0] +
        '. A cluster admin can allow it in the chart value ' +
        (variables.refusedKeys[0].startsWith('label ') ? 'ownerLabels' : 'ownerAnnotations')
---
# Source: allot/templates/limits-policy.yaml
# Closes two ways in which a pod passes a quota, runs with no limit and is charged nothing.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: allot-limits
  labels:
    app.kubernetes.io/name: allot
    app.kubernetes.io/version: "0.2.0"
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchExpressions:
        - {key: allot.dev/tenant, operator: Exists}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, "allot-system"]}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods/resize]}
  variables:
    # dyn() lets one expression serve containers and the pod, and releases that have no pod-level resources.
    - name: pod
      expression: dyn(object.spec)
    - name: containers
      expression: variables.pod.containers + variables.pod.?initContainers.orValue([])
    - name: joining
      expression: namespaceObject.metadata.labels[?'allot.dev/pending'].orValue('') == 'joining'
    - name: grant
      expression: namespaceObject.metadata.?annotations[?'allot.dev/grant'].orValue('')
    # The resources whose limits the grant bounds. Any other limit escapes nothing by being 0.
    - name: bounded
      expression: >-
        ['cpu', 'memory'].filter(r, variables.grant.contains('"limits.' + r + '"')) +
        ['ephemeral-storage'].filter(r, variables.grant.contains('"requiresEphemeralLimit":true'))
    - name: zero
      expression: >-
        (variables.containers + [variables.pod]).filter(c, has(c.resources) && has(c.resources.limits) &&
        c.resources.limits.exists(r, r in variables.bounded && sign(quantity(c.resources.limits[r])) == 0))
    # With any pod-level resource, a quota no longer makes each container state its limit. It never does for ephemeral
    # storage, which matters where no LimitRange gives a default.
    - name: unlimited
      expression: >-
        variables.bounded.filter(r,
        (r == 'ephemeral-storage' ? variables.grant.contains('"limitRange":[]') : has(variables.pod.resources)) &&
        !(r in variables.pod.?resources.?limits.orValue({})) &&
        variables.containers.exists(c, !(r in c.?resources.?limits.orValue({}))))
  validations:
    # A namespace that joins has no quota or defaults yet, and its pods go on as they were.
    - expression: variables.joining || size(variables.zero) == 0
      reason: Forbidden
      messageExpression: >-
        'a ' + variables.bounded.join(' or ') + ' limit of 0 means no limit, and the quota would be charged nothing ' +
        'for it. Set a limit above 0, or leave it out, in: ' +
        variables.zero.map(c, has(c.name) ? 'container "' + c.name + '"' : 'spec.resources').join(', ')
    - expression: variables.joining || size(variables.unlimited) == 0
      reason: Forbidden
      messageExpression: >-
        'the quota bounds ' + variables.unlimited.map(r, 'limits.' + r).join(' and ') +
        ', but this pod would run with no such limit. Set it in every container, or for cpu and memory in ' +
        'spec.resources.limits.'
---
# Source: allot/templates/override-policy.yaml
# The controller acts on a Tenant's override, so setting one takes the verb, also while Allotment is down.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: allot-override
  labels:
    app.kubernetes.io/name: allot
    app.kubernetes.io/version: "0.2.0"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [allot.dev], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [tenants]}
  matchConditions:
    - name: sets-or-changes-it
      expression: >-
        object.metadata.?annotations[?'allot.dev/override'].hasValue() && (oldObject == null ||
        object.metadata.?annotations[?'allot.dev/override'] != oldObject.metadata.?annotations[?'allot.dev/override'])
  variables:
    # An override can overdraw every tenant above this one.
    - name: root
      expression: >-
        oldObject == null ? object.metadata.name : oldObject.?status.?root.orValue(object.metadata.name)
  validations:
    - expression: authorizer.group('allot.dev').resource('tenants').name(variables.root).check('override').allowed()
      reason: Forbidden
      messageExpression: >-
        'the annotation allot.dev/override needs the RBAC verb "override" on tenant "' + variables.root +
        '", which you lack. A cluster admin can grant it, or make the change.'
---
# Source: allot/templates/owner-policies.yaml
# The API server enforces these by itself, so an owner or a team lead gains nothing while Allotment is down.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: allot-owner-creates
  labels:
    app.kubernetes.io/name: allot
    app.kubernetes.io/version: "0.2.0"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [namespaces]}
      - {apiGroups: [allot.dev], apiVersions: [v1], operations: [CREATE], resources: [tenants]}
  matchConditions:
    - name: creates-as-owner
      expression: >-
        !authorizer.group(request.resource.group).resource(request.resource.resource).name('*').check('create').allowed() &&
        authorizer.group(request.resource.group).resource(request.resource.resource).check('create').allowed()
  variables:
    - name: isNamespace
      expression: request.kind.kind == 'Namespace'
    - name: tenant
      expression: >-
        variables.isNamespace ? object.metadata.?labels[?'allot.dev/tenant'].orValue('') :
        object.?spec.?parentName.orValue('')
    - name: owns
      expression: >-
        variables.tenant != '' &&
        authorizer.group('allot.dev').resource('tenants').name(variables.tenant).check('own').allowed()
  validations:
    - expression: "!variables.isNamespace || variables.owns"
      reason: Forbidden
      message: >-
        an owner may create only namespaces that are named TENANT-SOMETHING, for a tenant that they own. The label
        allot.dev/tenant must name that tenant; with selfService, Allotment sets it. `allot status` lists your tenants
    - expression: variables.isNamespace || variables.owns
      reason: Forbidden
      message: >-
        an owner may create a Tenant only below one that they own: name that in spec.parentName. `allot status` lists
        your tenants
---
# Source: allot/templates/owner-policies.yaml
# A namespace's name is a DNS suffix for every pod, and may be the one that an add-on is installed in later.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: allot-names
  labels:
    app.kubernetes.io/name: allot
    app.kubernetes.io/version: "0.2.0"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [namespaces]}
      - {apiGroups: [allot.dev], apiVersions: [v1], operations: [CREATE], resources: [tenants]}
  matchConditions:
    - name: has-tenant
      expression: >-
        request.kind.kind == 'Namespace' ? object.metadata.?labels[?'allot.dev/tenant'].hasValue() :
        object.?spec.?parentName.orValue('') != ''
    - name: not-admin
      expression: "!authorizer.group('allot.dev').resource('tenants').check('patch').allowed()"
  variables:
    - name: isNamespace
      expression: request.kind.kind == 'Namespace'
    - name: tenant
      expression: "variables.isNamespace ? object.metadata.labels['allot.dev/tenant'] : object.spec.parentName"
    - name: hasProviderName
      expression: "[\"aks-*\",\"azure-*\",\"app-routing-system\",\"azappconfig-system\",\"dapr-system\",\"flux-system\",\"gatekeeper-system\",\"calico-system\",\"tigera-operator\",\"amazon-*\",\"aws-*\",\"eks-*\",\"gke-*\",\"gmp-system\",\"gmp-public\",\"config-management-*\",\"resource-group-system\",\"cnrm-system\",\"configconnector-operator-system\",\"asm-system\",\"ibm-*\",\"calico-apiserver\",\"kube-*\",\"openshift\",\"openshift-*\",\"redhat-*\",\"dedicated-admin\",\"cattle-*\",\"fleet-default\",\"fleet-local\",\"fleet-system\"].exists(name, name.endsWith('*') ? object.metadata.name.startsWith(name.replace('*', '')) : object.metadata.name == name)"
    # Common add-ons' default namespaces, which a tenant named `cert` or `ingress` would otherwise cover.
    - name: hasAddOnName
      expression: >-
        object.metadata.name in ['allot-system', 'argo-rollouts', 'cert-manager', 'external-dns',
        'external-secrets', 'gpu-operator', 'ingress-nginx', 'istio-system', 'knative-serving', 'longhorn-system',
        'metallb-system', 'rook-ceph', 'tekton-pipelines']
  validations:
    - expression: object.metadata.name.startsWith(variables.tenant + '-')
      reason: Forbidden
      messageExpression: >-
        'metadata.name of ' + (variables.isNamespace ? 'a namespace' : 'a child') + ' of tenant "' + variables.tenant +
        '" must start with "' + variables.tenant + '-". Only an admin may choose another name'
    - expression: "!object.metadata.name.startsWith('xn--')"
      reason: Forbidden
      message: metadata.name must not start with "xn--", the prefix of internationalized domain names
    - expression: "!variables.isNamespace || !variables.hasProviderName && !variables.hasAddOnName"
      reason: Forbidden
      message: >-
        metadata.name is reserved for Kubernetes, a cluster provider or an add-on. Only an admin may create this namespace
---
# Source: allot/templates/priority-policy.yaml
# A pod of these classes preempts every tenant's pods. The class is checked where someone introduces it: in a pod, or in
# a workload's template. So a workload that already has one can still be updated, and its pods can be replaced.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: allot-priority
  labels:
    app.kubernetes.io/name: allot
    app.kubernetes.io/version: "0.2.0"
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["allot-system"]}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [replicationcontrollers]}
      - apiGroups: [apps]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [deployments, replicasets, statefulsets, daemonsets]
      - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [jobs, cronjobs]}
  matchConditions:
    - name: not-a-workload-controller
      expression: >-
        !request.userInfo.username.matches('^system:(kube-controller-manager|serviceaccount:kube-system:(deployment|replicaset|replication|statefulset|daemon-set|job|cronjob)-controller)$')
  variables:
    # The class after the request, and before it.
    - name: classes
      expression: >-
        [dyn(object), dyn(oldObject)].map(it, it == null ? '' :
        (request.kind.kind == 'Pod' ? it.?spec :
        request.kind.kind == 'CronJob' ? it.?spec.?jobTemplate.?spec.?template.?spec : it.?spec.?template.?spec)
        .?priorityClassName.orValue(''))
    - name: newClass
      expression: "variables.classes[0] == variables.classes[1] ? '' : variables.classes[0]"
  validations:
    - expression: variables.newClass != 'allot'
      reason: Forbidden
      message: >-
        priorityClassName "allot" is reserved for Allotment's replicas in namespace "allot-system"
    - expression: >-
        !variables.newClass.startsWith('system-') || request.namespace == 'kube-system' ||
        !('allot.dev/tenant' in namespaceObject.metadata.?labels.orValue({})) ||
        authorizer.group('scheduling.k8s.io').resource('priorityclasses').namespace(request.namespace)
        .name(variables.newClass).check('use').allowed()
      reason: Forbidden
      messageExpression: >-
        'priorityClassName "' + variables.newClass + '" would preempt the pods of other tenants. In an environment it needs ' +
        'the RBAC verb "use" on that PriorityClass, which a cluster admin can grant'
---
# Source: allot/templates/terminating-policy.yaml
# A namespace that is being deleted loses its quota before the objects that finalizers keep. Kubernetes lets nothing be
# created there, and this lets nothing grow.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: allot-terminating
  labels:
    app.kubernetes.io/name: allot
    app.kubernetes.io/version: "0.2.0"
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchExpressions:
        - {key: allot.dev/tenant, operator: Exists}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, "allot-system"]}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [persistentvolumeclaims, services, pods/resize]}
  variables:
    - name: new
      expression: dyn(object.spec)
    - name: old
      expression: dyn(oldObject.spec)
    - name: grows
      expression: >-
        request.kind.kind == 'PersistentVolumeClaim' ?
        quantity(variables.new.resources.requests.storage).isGreaterThan(quantity(variables.old.resources.requests.storage)) :
        request.kind.kind == 'Service' ?
        variables.new.type in ['NodePort', 'LoadBalancer'] && (variables.new.type != variables.old.type ||
        size(variables.new.ports.filter(port, has(port.nodePort))) > size(variables.old.ports.filter(port, has(port.nodePort)))) :
        variables.new != variables.old
  validations:
    - expression: "!has(namespaceObject.metadata.deletionTimestamp) || !variables.grows"
      reason: Forbidden
      messageExpression: >-
        'namespace "' + request.namespace + '" is being deleted, so nothing in it may grow or be resized'
---
# Source: allot/templates/guard-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: allot-guard
  labels:
    app.kubernetes.io/name: allot
    app.kubernetes.io/version: "0.2.0"
spec:
  policyName: allot-guard
  validationActions: [Deny]

---
# Source: allot/templates/labels-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: allot-owner-labels
  labels:
    app.kubernetes.io/name: allot
    app.kubernetes.io/version: "0.2.0"
spec:
  policyName: allot-owner-labels
  validationActions: [Deny]

---
# Source: allot/templates/limits-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: allot-limits
  labels:
    app.kubernetes.io/name: allot
    app.kubernetes.io/version: "0.2.0"
spec:
  policyName: allot-limits
  validationActions: [Deny]

---
# Source: allot/templates/override-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: allot-override
  labels:
    app.kubernetes.io/name: allot
    app.kubernetes.io/version: "0.2.0"
spec:
  policyName: allot-override
  validationActions: [Deny]

---
# Source: allot/templates/owner-policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: allot-owner-creates
  labels:
    app.kubernetes.io/name: allot
    app.kubernetes.io/version: "0.2.0"
spec:
  policyName: allot-owner-creates
  validationActions: [Deny]
---
# Source: allot/templates/owner-policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: allot-names
  labels:
    app.kubernetes.io/name: allot
    app.kubernetes.io/version: "0.2.0"
spec:
  policyName: allot-names
  validationActions: [Deny]

---
# Source: allot/templates/priority-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: allot-priority
  labels:
    app.kubernetes.io/name: allot
    app.kubernetes.io/version: "0.2.0"
spec:
  policyName: allot-priority
  validationActions: [Deny]

---
# Source: allot/templates/terminating-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: allot-terminating
  labels:
    app.kubernetes.io/name: allot
    app.kubernetes.io/version: "0.2.0"
spec:
  policyName: allot-terminating
  validationActions: [Deny]
