use std::hash::{BuildHasher, RandomState};

use proptest::{prelude::*, sample::select, test_runner::RngSeed};

use super::*;

fn q(text: &str) -> Quantity {
    text.parse().unwrap()
}

#[test]
fn a_quantity_is_three_words() {
    assert_eq!(
        (size_of::<Quantity>(), size_of::<Option<Quantity>>()),
        (24, 24)
    );
}

#[test]
fn text_prints_in_canonical_form() {
    let cases = "1.5=1500m 1.5Gi=1536Mi 1000=1k 0Gi=0 -0=0 0.1Mi=104857600m 1.=1 .5=500m +1=1 007=7 \
             1.500=1500m 1E=1E 1E3=1e3 1e4=10e3 12e-1=1200e-3 1e0=1 0.5Ki=512 1.5Ki=1536 \
             1024Mi=1Gi 1000Ki=1000Ki -1.5Gi=-1536Mi 0.1n=1n -0.1n=-1n 1e-99=1e-9 0e99=0 \
             999E=999E 7Ei=7Ei 0.0000000001Ki=103n 0.9765625Ki=1k 16Gi=16Gi 18Gi=18Gi \
             18446744073709551615n=18446744073709551615n \
             -18446744073709551616n=-18446744073709551616n";
    for (text, canonical) in cases
        .split_whitespace()
        .map(|case| case.split_once('=').unwrap())
    {
        assert_eq!(q(text).to_string(), canonical, "{text}");
    }
    assert_eq!(format!("{:>6}|{:<5}|", q("0.5"), q("1Gi")), "  500m|1Gi  |");
}

#[test]
fn an_error_names_the_text_the_cause_and_the_fix() {
    let any = "write a number such as 1.5, alone or with one of m, k, M, G, T, P, E, Ki, Mi, Gi, \
             Ti, Pi, Ei";
    for (text, rest) in [
        (
            "1GB",
            r#"is not a quantity: "GB" is not a unit; write 1G or 1Gi"#,
        ),
        (
            "1K",
            r#"is not a quantity: "K" is not a unit; write 1k or 1Ki"#,
        ),
        (
            "2.5gib",
            r#"is not a quantity: "gib" is not a unit; write 2.5Gi"#,
        ),
        (
            "1 Gi",
            r#"is not a quantity: " Gi" is not a unit; write 1Gi, with no space"#,
        ),
        (
            "4 cores",
            r#"is not a quantity: " cores" is not a unit; write 4"#,
        ),
        (
            "1,5",
            &format!(r#"is not a quantity: ",5" is not a unit; {any}"#),
        ),
        (
            "0x10",
            &format!(r#"is not a quantity: "x10" is not a unit; {any}"#),
        ),
        (
            "",
            "is not a quantity: start with a number, as in 2, 500m or 4Gi",
        ),
        (
            "a\nb",
            "is not a quantity: start with a number, as in 2, 500m or 4Gi",
        ),
        // Kubernetes accepts the rest, and gets them wrong.
        (
            "Mi",
            "is not a quantity: start with a number, as in 2, 500m or 4Gi",
        ),
        (
            "+",
            "is not a quantity: start with a number, as in 2, 500m or 4Gi",
        ),
        (
            ".",
            "is not a quantity: start with a number, as in 2, 500m or 4Gi",
        ),
        ("1000E", "is out of range: write less than 1000E"),
        ("1e99", "is out of range: write less than 1000E"),
        ("8Ei", "is out of range: write less than 8Ei"),
        (
            "1e4294967297",
            "is out of range: write an exponent from -99 to 99",
        ),
        (
            "1e-999999999",
            "is out of range: write an exponent from -99 to 99",
        ),
    ] {
        assert_eq!(
            text.parse::<Quantity>().unwrap_err().to_string(),
            format!("{text:?} {rest}")
        );
    }
    let long = "é"
        .repeat(1000)
        .parse::<Quantity>()
        .unwrap_err()
        .to_string();
    assert_eq!(
        long,
        format!(
            "{:?}... is too long: write a quantity in at most 64 characters",
            "é".repeat(32)
        )
    );
}

#[test]
fn arithmetic_keeps_the_left_family_and_never_wraps() {
    assert_eq!(q("1T").saturating_add(q("1")).to_string(), "1000000000001");
    assert_eq!(q("1Gi").saturating_add(q("1048576")).to_string(), "1025Mi");
    assert_eq!(q("0").saturating_sub(q("2Gi")).to_string(), "-2Gi");
    assert_eq!(
        q("7Ei").saturating_add(q("7Ei")).to_string(),
        "16140901064495857664"
    );
    assert_eq!(q("999E").checked_add(q("1E")), None);
    assert_eq!(q("-999E").checked_sub(q("1E")), None);
    assert_eq!(
        q("999E").saturating_mul(u32::MAX).to_string(),
        "9".repeat(21)
    );
    assert_eq!(q("999E").checked_scale(q("999E")), None);
    assert_eq!(q("900E").checked_scale(q("0.5")), Some(q("450E")));
    assert_eq!(q("-1n").checked_scale(q("1n")), Some(q("-1n")));
}

#[test]
fn strings_integers_and_decimals_deserialize() {
    let read: Vec<Quantity> =
        serde_json::from_str(r#"[" 1Gi ", 2, -3, 0.1, 1e3, 18446744073709551615]"#).unwrap();
    assert_eq!(
        serde_json::to_string(&read).unwrap(),
        r#"["1Gi","2","-3","100m","1k","18446744073709551615"]"#
    );
    let error = serde_json::from_str::<Quantity>("true")
        .unwrap_err()
        .to_string();
    assert!(
        error.contains("expected a quantity such as 2, 500m or 4Gi"),
        "{error}"
    );
}

/// Every magnitude, family and sign, with round numbers as likely as others.
fn quantities() -> impl Strategy<Value = Quantity> {
    let family = select(&[Family::Decimal, Family::Binary, Family::Exponent]);
    (family, any::<i64>(), 0..64_u32, 0..13_u32, 0..5_u32).prop_map(
        |(family, digits, dropped, tens, kibis)| {
            family.saturating(
                i128::from(digits >> dropped).saturating_mul(10_i128.pow(tens) << (10 * kibis)),
            )
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn printed_text_reads_back_as_the_same_amount(amount in quantities()) {
        prop_assert_eq!(amount.printed_len(), amount.to_string().len());
        let read = q(&amount.to_string());
        let hasher = RandomState::new();
        prop_assert_eq!((read, hasher.hash_one(read)), (amount, hasher.hash_one(amount)));
    }

    #[test]
    fn reading_agrees_with_plain_integer_arithmetic(
        digits in 0..10_i128.pow(15), decimals in 0..15_u32, power in 0..4_u32
    ) {
        let scale = 10_i128.pow(decimals);
        let number = format!(
            "{}.{:0width$}", digits / scale, digits % scale, width = decimals as usize
        );
        let binary = format!(
            "{number}{}", BINARY_SUFFIXES[power as usize]
        ).parse::<Quantity>().ok();
        let expected = divide_away_from_zero((digits * UNIT) << (10 * power), scale);
        prop_assert_eq!(
            binary.map(|read| read.nanos), Some(expected).filter(|&nanos| nanos <= MAX_BINARY_NANOS)
        );
        let small = q(&format!("{number}{}", DECIMAL_SUFFIXES[power as usize]));
        prop_assert_eq!(
            { small.nanos }, divide_away_from_zero(digits * 1000_i128.pow(power), scale)
        );
    }

    #[test]
    fn any_text_is_read_or_gets_a_fix(
        text in r"[-+]?[0-9.]{0,40}[eEKMGimn ]{0,2}[-+]?[0-9]{0,3}|\PC{0,70}"
    ) {
        match text.parse::<Quantity>() {
            Ok(read) => prop_assert_eq!(q(&read.to_string()), read),
            Err(error) => prop_assert!(
                error.to_string().contains(" write ") || error.to_string().contains("start with")
            ),
        }
    }

    #[test]
    fn subtraction_undoes_addition_and_agrees_with_order(a in quantities(), b in quantities()) {
        if let Some(sum) = a.checked_add(b) {
            prop_assert_eq!((sum.checked_sub(b), b.saturating_add(a)), (Some(a), sum));
        }
        prop_assert_eq!(a.saturating_sub(b).cmp(&Quantity::ZERO), a.cmp(&b));
    }

    #[test]
    fn scaling_commutes_and_agrees_with_addition(a in quantities(), b in quantities()) {
        prop_assert_eq!(a.checked_scale(b), b.checked_scale(a));
        prop_assert_eq!(
            a.checked_scale(3.into()), a.checked_add(a).and_then(|twice| twice.checked_add(a))
        );
    }

    #[test]
    fn rounding_moves_away_from_zero_by_less_than_a_thousandth(amount in quantities()) {
        let rounded = amount.round_up_to_milli().nanos;
        prop_assert!(
            rounded % 1_000_000 == 0 && (0..1_000_000).contains(
                &(rounded.abs() - amount.nanos.abs())
            )
        );
    }
}
