//! Namespaces. Mutation writes the grant and the pending label, and refuses nothing; validation
//! does the refusing, and reserves.
//!
//! Validation works the grant out for itself. So neither it nor the controller depends on what the
//! annotation says, and a user who may not use a tenant is told nothing about it by either round.

mod edit;
mod mutate;
mod validate;

pub(super) use mutate::NamespaceMutator;
pub(super) use validate::NamespaceValidator;
