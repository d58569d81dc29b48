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
