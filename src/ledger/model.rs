//! A Tenant or a CapacityPool, as it is read from the API.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;
use smol_str::SmolStr;

use super::{
    AccountId, Child, ChildId, Claim, Funds, Identity, Ledger, LedgerDecodeStatus,
    OverrideAnnotation, Part, PoolTerms, Report, Stamp, Stored, Supply,
};
use crate::{
    api::Override,
    grant::{Grant, TenantTerms},
    input::{Problems, UnknownFields},
    kubernetes::{DevicePairs, ResourceList, ResourceName},
};

/// An account's spec, once it is checked. Clones share everything.
#[derive(Clone, Debug)]
pub enum ValidatedSpec {
    /// A CapacityPool's.
    Pool(Arc<PoolTerms>),
    /// A Tenant's.
    Tenant(Arc<TenantTerms>),
}

impl ValidatedSpec {
    /// Checks the spec of this account.
    pub fn check(id: &AccountId, spec: &Value, unknown: UnknownFields) -> Result<Self, Problems> {
        Ok(match id {
            AccountId::Pool(_) => Self::Pool(Arc::new(PoolTerms::read(spec, unknown)?)),
            AccountId::Tenant(name) => {
                Self::Tenant(Arc::new(TenantTerms::read(name, spec, unknown)?))
            }
        })
    }

    fn as_tenant(&self) -> Option<&TenantTerms> {
        match self {
            Self::Tenant(terms) => Some(terms),
            Self::Pool(_) => None,
        }
    }
}

/// A Tenant or a CapacityPool.
#[derive(Clone, Debug)]
pub struct Account {
    /// Which account it is.
    pub id: AccountId,
    /// Which object it is, and which version.
    pub meta: Identity,
    /// `metadata.generation`, which counts the changes of the spec.
    pub generation: i64,
    /// Whether it is deleted, and only a finalizer keeps it.
    pub deleting: bool,
    /// The spec as written, with the other side of each pair of device keys.
    pub spec: Result<ValidatedSpec, Problems>,
    /// The spec with a 0 for each key that its supply restricts.
    pub(super) terms: Option<ValidatedSpec>,
    /// `status.claims`
    pub stored: Stored,
    /// Whether that could be read.
    pub readability: LedgerDecodeStatus,
    /// The annotation `allot.dev/override`.
    pub overridden: Option<OverrideAnnotation>,
    /// The rest of the status.
    pub report: Report,
}

impl Account {
    /// Reads a stored object's spec and status. A field that only a later release knows is passed
    /// over.
    pub fn decode(
        id: AccountId,
        meta: Identity,
        generation: i64,
        spec: &Value,
        status: &Value,
    ) -> Self {
        let spec = ValidatedSpec::check(&id, spec, UnknownFields::Ignore);
        let (stored, readability) = Stored::decode(&id, &status["claims"]);
        let report = Report::decode(status);
        let mut account = Self {
            id,
            meta,
            generation,
            spec,
            terms: None,
            stored,
            readability,
            overridden: None,
            deleting: false,
            report,
        };
        account.set_supply(account.stored.supply.clone());
        account
    }

    /// An account that has just been created, and has no status.
    pub fn new(id: AccountId, spec: Result<ValidatedSpec, Problems>) -> Self {
        let tenant = spec.as_ref().ok().and_then(ValidatedSpec::as_tenant);
        let device_pairs = tenant.map(|terms| terms.get_device_pairs().clone());
        let meta = Identity {
            name: id.name().clone(),
            ..Identity::default()
        };
        let mut account = Self {
            spec,
            ..Self::decode(id, meta, 1, &Value::Null, &Value::Null)
        };
        account.set_supply(account.stored.supply.clone());
        account.set_device_pairs(device_pairs.unwrap_or_default());
        account
    }

    /// The same account with another spec, as it would be once that is stored.
    pub fn with_spec(&self, spec: Result<ValidatedSpec, Problems>) -> Self {
        let mut edited = Self {
            spec,
            ..self.clone()
        };
        edited.set_supply(self.stored.supply.clone());
        edited
    }

    /// Gives it this supply and an empty ledger, for those who work out in memory what would fit.
    pub fn initialize_ledger(&mut self, supply: Supply) {
        self.set_supply(supply);
        self.stored.ledger = Some(self.budget().map(Ledger::for_budget).unwrap_or_default());
    }

    /// Lets `share` swap the parts of the grants in a tenant's spec for equal ones.
    pub fn share_grants(&mut self, mut share: impl FnMut(&mut Grant)) {
        let Ok(ValidatedSpec::Tenant(spec)) = &mut self.spec else {
            return;
        };
        *spec = Arc::new(spec.sharing(&mut share));
        if let Some(ValidatedSpec::Tenant(terms)) = &mut self.terms {
            *terms = if terms.budget == spec.budget {
                Arc::clone(spec)
            } else {
                Arc::new(terms.sharing(share))
            };
        }
    }

    /// Its name.
    pub fn name(&self) -> &SmolStr {
        self.id.name()
    }

    /// A valid tenant's spec, as written.
    pub fn tenant_spec(&self) -> Option<&TenantTerms> {
        self.spec.as_ref().ok()?.as_tenant()
    }

    /// A valid tenant's terms in force.
    pub fn tenant_terms(&self) -> Option<&TenantTerms> {
        self.terms.as_ref()?.as_tenant()
    }

    /// A valid pool's terms.
    pub fn pool_terms(&self) -> Option<&PoolTerms> {
        match self.terms.as_ref()? {
            ValidatedSpec::Pool(terms) => Some(terms),
            ValidatedSpec::Tenant(_) => None,
        }
    }

    /// A valid tenant's budget in force. Its claims record these keys, where a pool's record all: a
    /// node with a new kind of device limits a new key, and that should need no recount.
    pub fn budget(&self) -> Option<&ResourceList> {
        Some(&self.tenant_terms()?.budget)
    }

    /// Whether decisions that rest on the terms of `other` hold for this version too.
    pub fn has_terms_of(&self, other: &Self) -> bool {
        self.meta.uid == other.meta.uid
            && self.generation == other.generation
            && self.budget() == other.budget()
            && self.get_device_pairs() == other.get_device_pairs()
    }

    /// The ledger, once every child has been counted in every budgeted resource.
    pub fn ledger(&self) -> Option<&Ledger> {
        let ledger = self.stored.ledger.as_ref()?;
        let is_counted = self
            .budget()
            .is_none_or(|budget| budget.names().all(|key| ledger.records(key)));
        is_counted.then_some(ledger)
    }

    /// One child's claim, if the account is counted.
    pub fn claim(&self, child: &ChildId) -> Option<&Claim> {
        self.ledger()?.claim(child)
    }

    /// Whether the account is counted, and `amounts` is no growth over the child's claim.
    pub fn covers(&self, child: &ChildId, amounts: &ResourceList) -> bool {
        self.ledger()
            .is_some_and(|ledger| ledger.covers(child, amounts))
    }

    /// The sum of its claims.
    pub fn allocated(&self) -> ResourceList {
        self.stored
            .ledger
            .as_ref()
            .map(|ledger| ledger.allocated().clone())
            .unwrap_or_default()
    }

    /// Whether a later release keeps its ledger, which this one must then leave alone.
    pub fn has_newer_format(&self) -> bool {
        matches!(self.readability, LedgerDecodeStatus::Newer(_))
    }

    /// Whether it is about to be counted or supplied, so that its limit and its claims are not the
    /// last word.
    pub fn is_catching_up(&self) -> bool {
        self.ledger().is_none() || self.awaits_supply()
    }

    /// The same account, had the child claimed exactly this. It is for asking what would fit, and
    /// is never stored.
    pub fn with_claim(&self, child: &ChildId, amounts: &ResourceList) -> Self {
        let mut supposed = self.clone();
        if let Some(ledger) = &mut supposed.stored.ledger {
            ledger.set(
                child,
                Some(Claim::new(ledger.recorded(amounts), Stamp::default())),
            );
        }
        supposed
    }

    /// What the child has in force or in use beyond its claim: after an override or a restored
    /// stale status, or because Kubernetes let more through than its quota.
    pub fn get_uncharged_amounts(&self, id: &ChildId, child: &Child) -> Option<ResourceList> {
        let enforced = child.enforced.as_ref()?;
        let has = enforced.promised.max(&enforced.used);
        if !enforced.proven || child.leaving || self.ledger()?.covers_as(Part::Extra, id, &has) {
            return None;
        }
        Some(has)
    }

    /// Changes the supply, and the terms with it.
    pub fn set_supply(&mut self, supply: Supply) {
        if let (Ok(ValidatedSpec::Tenant(spec)), Supply::Funded(funds)) = (&mut self.spec, &supply)
            && *spec.get_device_pairs() != funds.device_pairs
        {
            *spec = Arc::new(spec.with_device_pairs(&funds.device_pairs));
        }
        self.terms = match (&self.spec, &supply) {
            (Ok(ValidatedSpec::Tenant(spec)), Supply::Funded(funds))
                if !funds.restricted.is_empty() =>
            {
                Some(ValidatedSpec::Tenant(Arc::new(
                    spec.with_restricted(&funds.restricted),
                )))
            }
            (spec, _) => spec.as_ref().ok().cloned(),
        };
        self.stored.supply = supply;
    }

    /// The paired DeviceClasses that it goes by.
    pub fn get_device_pairs(&self) -> &DevicePairs {
        match &self.stored.supply {
            Supply::Funded(funds) => &funds.device_pairs,
            Supply::Nodes(capacity) => &capacity.device_pairs,
        }
    }

    /// Completes a tenant's spec with `device_pairs`, in memory.
    pub fn set_device_pairs(&mut self, device_pairs: DevicePairs) {
        if let Some(funds) = self.funds().cloned() {
            self.set_supply(Supply::Funded(Funds {
                device_pairs,
                ..funds
            }));
        }
    }

    /// What its suppliers have funded, if it is an account that has suppliers.
    pub fn funds(&self) -> Option<&Funds> {
        match &self.stored.supply {
            Supply::Funded(funds) => Some(funds),
            Supply::Nodes(_) => None,
        }
    }

    /// The Tenant that its spec draws on.
    pub fn parent(&self) -> Option<&SmolStr> {
        self.tenant_spec()?.parent()
    }

    /// Whether its own spec suspends it.
    pub fn has_suspend(&self) -> bool {
        self.tenant_spec().is_some_and(|spec| spec.suspend)
    }

    /// The tenant at the top of the tree that funds it, if that is another.
    pub fn root(&self) -> Option<&SmolStr> {
        self.funds()?.root.as_ref()
    }

    /// Whether it is known to have a [`LineageFault`], and so gives out nothing more.
    pub fn is_cut_off(&self) -> bool {
        self.funds().is_some_and(|funds| funds.cut_off)
    }

    /// Whether it may lend this key to that tenant's environment. A tenant could have any amount of
    /// a key that it does not budget, and must not pass that on to one that may not.
    pub fn may_lend(&self, key: &ResourceName, borrower: Option<&SmolStr>) -> bool {
        match &self.id {
            AccountId::Pool(_) => true,
            AccountId::Tenant(name) if Some(name) == borrower => true,
            AccountId::Tenant(_) => self.tenant_terms().is_some_and(|terms| terms.draws(key)),
        }
    }

    /// Whether it has an override that has not expired.
    pub fn is_overridden(&self, now: Timestamp) -> bool {
        self.get_override_status(now)
            .is_some_and(|status| now < status.expiration_time.0)
    }

    /// Its override as the status should record it.
    pub fn get_override_status(&self, now: Timestamp) -> Option<Override> {
        Some(
            self.overridden
                .as_ref()?
                .to_status(self.report.overridden.as_ref(), now),
        )
    }
}
