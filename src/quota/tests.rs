use super::*;
use crate::grant::fixtures::list;

fn portion(name: &str, lent: &str, overdue: &str) -> Allocation {
    Allocation {
        lent: list(lent),
        overdue: list(overdue),
        ..Allocation::new(&name.into(), &AccountId::Tenant("vision".into()))
    }
}

fn stored(
    spec: &str,
    used: &str,
    loans: &[Allocation],
    suspended: Option<SuspensionAnnotation>,
) -> ManagedQuota {
    let (hard, used) = (list(spec), list(used));
    let enforced = hard.clone();
    ManagedQuota {
        hard,
        enforced,
        used,
        ..ManagedQuota::default()
    }
    .with_annotations(loans, suspended)
}

fn cpus(count: u32) -> ResourceList {
    list(&format!("limits.cpu={count}")).without_zeros()
}

#[test]
fn usage_is_charged_to_the_tenant_then_active_loans_then_overdue_ones() {
    let loans = [
        portion("ended", "", "limits.cpu=3"),
        portion("active", "limits.cpu=4", ""),
    ];
    // Used; the charges of the tenant, the active loan and the ended loan.
    for (used, tenant, active, ended) in [(1, 1, 0, 0), (5, 2, 3, 0), (8, 2, 4, 2), (10, 3, 4, 3)] {
        let quota = stored("limits.cpu=6", &format!("limits.cpu={used}"), &loans, None);
        assert_eq!(quota.hard, cpus(2));
        let attribution = quota.attribute_usage(&quota.used);
        assert_eq!(attribution.tenant, cpus(tenant));
        assert_eq!(attribution.loans[0].overdue, cpus(ended));
        assert_eq!(attribution.loans[1].lent, cpus(active));
        assert_eq!(quota.consumable(), cpus(tenant.max(2)));
    }
}

#[test]
fn two_overdue_loans_are_not_both_charged_for_one_pod() {
    let loans = [
        portion("a", "", "limits.cpu=2"),
        portion("b", "", "limits.cpu=3"),
    ];
    let quota = stored("limits.cpu=2", "limits.cpu=5", &loans, None);
    assert_eq!(
        loans.map(|it| quota.get_usage_after_end(&it)),
        [cpus(2), cpus(1)]
    );
}

#[test]
fn missed_pods_are_charged_to_an_overdue_loan_before_the_tenant_exceeds_its_allocation() {
    let lagging = ManagedQuota {
        enforced: cpus(6),
        ..stored(
            "limits.cpu=1",
            "",
            &[portion("a", "", "limits.cpu=4")],
            None,
        )
    };
    let corrected = lagging.with_missed_usage(&lagging.get_missed_usage(&cpus(5)));
    assert_eq!(corrected.own_usage(), cpus(1));
    assert_eq!(corrected.get_usage_after_end(&lagging.loans[0]), cpus(4));
}

#[test]
fn a_loan_pays_for_both_keys_of_a_missed_gpu() {
    let both = "requests.nvidia.com/gpu=2,limits.nvidia.com/gpu=2";
    let loans = [portion("a", "", both)];
    let quota = stored("requests.nvidia.com/gpu=0", "", &loans, None);
    let corrected = quota.with_missed_usage(&quota.get_missed_usage(&list(both)));
    assert_eq!(corrected.own_usage(), list(""));
    assert_eq!(*corrected.get_repaid_allocations(), loans);
}

#[test]
fn a_revision_survives_a_charge_and_no_stamp_override_or_recreation() {
    let observed = ManagedQuota {
        stamp: Some(Stamp::default()),
        ..stored("limits.cpu=2", "", &[], None)
    };
    let mut charged = ManagedQuota {
        used: cpus(1),
        ..observed.clone()
    };
    charged.meta.version += 1;
    assert!(charged.has_revision_of(&observed));

    let edits: [fn(&mut ManagedQuota); 3] = [
        |quota| {
            quota.stamp = Some(Stamp {
                author: 1,
                serial: 1,
            });
        },
        |quota| quota.meta.overridden = Some("incident".into()),
        |quota| quota.uid = Uuid::max(),
    ];
    for edit in edits {
        let mut edited = charged.clone();
        edit(&mut edited);
        assert!(!edited.has_revision_of(&observed));
    }
    let unstamped = |quota| ManagedQuota {
        stamp: None,
        ..quota
    };
    assert!(!unstamped(charged).has_revision_of(&unstamped(observed)));
}

#[test]
fn what_is_overdue_goes_as_the_pods_do_and_no_sooner() {
    let loans = [
        portion("a", "", "limits.cpu=2"),
        portion("b", "", "limits.cpu=3"),
    ];
    let quota = stored("limits.cpu=2", "limits.cpu=5", &loans, None);
    assert_eq!(
        *quota.get_repaid_allocations(),
        [loans[0].clone(), portion("b", "", "limits.cpu=1")]
    );
    assert_eq!(
        *quota.with_missed_usage(&cpus(9)).get_repaid_allocations(),
        loans
    );
    let idle = stored("limits.cpu=2", "limits.cpu=2", &loans, None);
    assert!(idle.get_repaid_allocations().is_empty());
    let lagging = ManagedQuota {
        enforced: list("limits.cpu=7"),
        ..idle
    };
    assert_eq!(*lagging.get_repaid_allocations(), loans);
}

#[test]
fn a_suspended_quota_reads_back_as_it_was_written() {
    let written = ManagedQuota {
        hard: list("limits.cpu=2,pods=10,count/jobs.batch=7"),
        loans: [portion("a", "pods=5", "")].into(),
        suspended_by: Some("retail".into()),
        ..ManagedQuota::default()
    };
    assert!(is_stopping(&written.render_spec()));
    let read = stored(
        &written.render_spec().to_string(),
        "",
        &written.loans,
        written.render_suspension(),
    );
    assert_eq!(
        read,
        ManagedQuota {
            enforced: written.render_spec(),
            ..written
        }
    );
}

#[test]
fn a_suspension_that_omits_jobs_keeps_their_amount_and_a_replacement_stops_them() {
    let zeros = "pods=0,count/persistentvolumeclaims=0,count/resourceclaims.resource.k8s.io=0";
    for job_count in [0, 512] {
        let jobs = format!("count/jobs.batch={job_count}");
        let annotation = serde_json::from_str(r#"{"by":"retail","hard":{"pods":"10"}}"#);
        let read = stored(&format!("{zeros},{jobs}"), "", &[], annotation.ok());
        assert_eq!(read.hard, list(&format!("pods=10,{jobs}")));
        assert!(read.suspension_omits_jobs && read.is_enforced());

        let next = read.to_replacement(
            ManagedObjectMeta::default(),
            read.hard.clone(),
            Stamp::default(),
        );
        assert_eq!(
            next.render_spec(),
            list(&format!("{zeros},count/jobs.batch=0"))
        );
        assert_eq!(next.render_suspension().unwrap().hard, read.hard);
    }
}

#[test]
fn a_hand_edit_counts_for_more_than_an_annotation() {
    let suspended = SuspensionAnnotation {
        by: "retail".into(),
        hard: list("pods=10"),
        jobs: true,
    };
    let loans = [portion("a", "limits.cpu=4", "")];
    let quota = stored("limits.cpu=1,pods=7", "", &loans, Some(suspended));
    assert_eq!(quota.suspended_by, None);
    assert_eq!(quota.hard, list("limits.cpu=0,pods=7"));
    assert_eq!(*quota.loans, [portion("a", "limits.cpu=1", "limits.cpu=3")]);
}
