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
