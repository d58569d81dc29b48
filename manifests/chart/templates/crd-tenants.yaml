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
