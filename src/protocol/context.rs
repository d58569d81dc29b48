//! Connects the parts of one replica. Each part depends only on those that are built before it.

use std::sync::Arc;

use super::{
    absorb::LoanAbsorber, account_writer::AccountWriter, api_client::ApiClient,
    api_reader::ApiReader, claim_writer::ClaimWriter, claimant_reader::ClaimantReader,
    fund::Funder, grow::ElasticScaler, in_flight::InFlightTracker, lend::LoanWriter,
    loan_reader::LoanReader, projection::Projector, quota_writer::QuotaWriter, rebuild::Rebuilder,
    reserve::Reserver, settle::Settler, shrink::QuotaShrinker, usage_count::UsageCounter,
};
use crate::{
    cluster::{Cache, Clock, Cluster},
    telemetry::Metrics,
};

/// The parts that the webhook and the controller of one replica share.
#[expect(missing_docs, reason = "each field's type has the description")]
pub struct Context {
    pub cluster: Arc<dyn Cluster>,
    pub cache: Arc<Cache>,
    pub clock: Arc<dyn Clock>,
    pub metrics: Arc<Metrics>,
    pub api: Arc<ApiClient>,
    pub accounts: Arc<AccountWriter>,
    pub reader: Arc<ApiReader>,
    pub claimants: Arc<ClaimantReader>,
    pub quotas: Arc<QuotaWriter>,
    pub projector: Arc<Projector>,
    pub settler: Arc<Settler>,
    pub shrinker: Arc<QuotaShrinker>,
    pub claims: Arc<ClaimWriter>,
    pub funder: Arc<Funder>,
    pub reserver: Arc<Reserver>,
    pub rebuilder: Arc<Rebuilder>,
    pub scaler: Arc<ElasticScaler>,
    pub lender: Arc<LoanWriter>,
    pub in_flight: Arc<InFlightTracker>,
}

impl Context {
    /// `seed` must differ between replicas, and between the runs of one: it is what makes their
    /// stamps differ.
    #[expect(
        clippy::too_many_lines,
        reason = "it is one struct literal for each part"
    )]
    pub fn new(
        cluster: Arc<dyn Cluster>,
        cache: Arc<Cache>,
        clock: Arc<dyn Clock>,
        metrics: Arc<Metrics>,
        seed: u64,
    ) -> Self {
        let api = Arc::new(ApiClient::new(
            cluster.clone(),
            cache.clone(),
            clock.clone(),
            metrics.clone(),
            seed,
        ));
        let in_flight = Arc::<InFlightTracker>::default();
        let accounts = Arc::new(AccountWriter {
            api: api.clone(),
            queues: Arc::default(),
        });
        let reader = Arc::new(ApiReader {
            api: api.clone(),
            accounts: accounts.clone(),
        });
        let loan_reader = Arc::new(LoanReader { api: api.clone() });
        let claimants = Arc::new(ClaimantReader {
            api: api.clone(),
            reader: reader.clone(),
            loan_reader: loan_reader.clone(),
        });
        let usage = Arc::new(UsageCounter { api: api.clone() });
        let quotas = Arc::new(QuotaWriter { api: api.clone() });
        let projector = Arc::new(Projector {
            api: api.clone(),
            accounts: accounts.clone(),
            reader: reader.clone(),
            claimants: claimants.clone(),
        });
        let settler = Arc::new(Settler {
            api: api.clone(),
            accounts: accounts.clone(),
            claimants: claimants.clone(),
            usage: usage.clone(),
            quotas: quotas.clone(),
        });
        let shrinker = Arc::new(QuotaShrinker {
            api: api.clone(),
            accounts: accounts.clone(),
            quotas: quotas.clone(),
            in_flight: in_flight.clone(),
        });
        let claims = Arc::new(ClaimWriter {
            api: api.clone(),
            accounts: accounts.clone(),
            settler: settler.clone(),
            shrinker: shrinker.clone(),
        });
        let funder = Arc::new(Funder {
            api: api.clone(),
            accounts: accounts.clone(),
            reader: reader.clone(),
            usage: usage.clone(),
            quotas: quotas.clone(),
            claims: claims.clone(),
        });
        let reserver = Arc::new(Reserver {
            accounts: accounts.clone(),
            projector: projector.clone(),
            claims: claims.clone(),
        });
        let rebuilder = Arc::new(Rebuilder {
            api: api.clone(),
            accounts: accounts.clone(),
            reader: reader.clone(),
            claimants: claimants.clone(),
            claims: claims.clone(),
        });
        let scaler = Arc::new(ElasticScaler {
            api: api.clone(),
            reader: reader.clone(),
            shrinker: shrinker.clone(),
            funder: funder.clone(),
            in_flight: in_flight.clone(),
        });
        let absorber = Arc::new(LoanAbsorber {
            api: api.clone(),
            accounts: accounts.clone(),
            reader: reader.clone(),
            shrinker: shrinker.clone(),
            funder: funder.clone(),
        });
        let lender = Arc::new(LoanWriter {
            accounts: accounts.clone(),
            reader: reader.clone(),
            usage: usage.clone(),
            quotas: quotas.clone(),
            claims: claims.clone(),
            absorber: absorber.clone(),
        });
        Self {
            cluster,
            cache,
            clock,
            metrics,
            api,
            accounts,
            reader,
            claimants,
            quotas,
            projector,
            settler,
            shrinker,
            claims,
            funder,
            reserver,
            rebuilder,
            scaler,
            lender,
            in_flight,
        }
    }
}
