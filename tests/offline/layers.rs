//! Each module uses only those before it in `src/lib.rs`, and the first ones know no runtime,
//! client or clock.

use std::{fs, path::Path};

/// The last module that is pure.
const LAST_PURE: &str = "snapshot";

/// The code under a folder, without its comments.
fn code(path: &Path) -> String {
    if path.is_dir() {
        return fs::read_dir(path)
            .unwrap()
            .map(|entry| code(&entry.unwrap().path()))
            .collect();
    }
    let text = fs::read_to_string(path).unwrap();
    let product = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let is_product = path.extension().is_some_and(|it| it == "rs") && !path.ends_with("tests.rs");
    product
        .lines()
        .filter(|line| is_product && !line.trim_start().starts_with("//"))
        .collect()
}

/// The first segment of each path that starts at `crate`.
fn used_modules(code: &str) -> Vec<String> {
    let first_word = |text: &str| {
        text.trim_start()
            .chars()
            .take_while(|c| c.is_alphanumeric() || *c == '_')
            .collect()
    };
    let mut used = Vec::new();
    for rest in code.split("crate::").skip(1) {
        used.push(first_word(rest));
        let mut depth = 0;
        for (at, character) in rest.char_indices().take_while(|_| rest.starts_with('{')) {
            depth += i32::from(character == '{') - i32::from(character == '}');
            match (character, depth) {
                (_, 0) => break,
                ('{' | ',', 1) => used.push(first_word(&rest[at + 1..])),
                _ => {}
            }
        }
    }
    used.retain(|module: &String| !module.is_empty());
    used
}

#[test]
fn modules_use_only_those_before_them() {
    assert_eq!(
        used_modules("use crate::{a::{b, c}, d}; crate::e::f();"),
        ["a", "d", "e"]
    );

    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let root = fs::read_to_string(source.join("lib.rs")).unwrap();
    let layers: Vec<_> = root
        .lines()
        .filter_map(|line| line.strip_prefix("pub mod ")?.strip_suffix(';'))
        .collect();
    let last_pure = layers.iter().position(|layer| *layer == LAST_PURE).unwrap();
    for (index, layer) in layers.iter().enumerate() {
        let code = code(&source.join(layer));
        for used in used_modules(&code) {
            assert!(
                layers[..=index].contains(&used.as_str()),
                "{layer} uses {used}"
            );
        }
        for impure in [
            "tokio",
            "Timestamp::now",
            "Instant",
            "kube::Client",
            "async ",
        ] {
            assert!(
                index > last_pure || !code.contains(impure),
                "{layer} uses {impure}"
            );
        }
    }
}

#[test]
fn analysis_parses_no_flags_and_prints_nothing() {
    let code = code(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src/analysis"));
    assert!(code.contains("pub async fn diagnose("));
    for forbidden in [
        "clap",
        "print!",
        "println!",
        "stdout",
        "stderr",
        "anstream",
        "anstyle",
        "indicatif",
        "process::",
    ] {
        assert!(!code.contains(forbidden), "analysis uses {forbidden}");
    }
}
