//! What Kubernetes accepts as the name of an object, a label or a resource.

/// Whether this is what Kubernetes calls a qualified name: up to 63 characters, after an optional
/// domain and a slash.
pub(crate) fn is_qualified(name: &str) -> bool {
    let (domain, name) = name
        .split_once('/')
        .map_or((None, name), |(domain, name)| (Some(domain), name));
    domain.is_none_or(is_object_name)
        && name.len() <= 63
        && is_word(name, |c| c.is_ascii_alphanumeric(), &['-', '_', '.'])
}

/// Whether any object could have this name. The domain of a qualified name has the same rule.
pub(crate) fn is_object_name(name: &str) -> bool {
    let at_ends = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    name.len() <= 253 && name.split('.').all(|label| is_word(label, at_ends, &['-']))
}

/// Whether a namespace or a Tenant could have this name. Both are also the value of a label.
pub(crate) fn is_label_name(name: &str) -> bool {
    name.len() <= 63 && is_object_name(name)
}

fn is_word(word: &str, at_ends: impl Fn(char) -> bool, inside: &[char]) -> bool {
    word.starts_with(&at_ends)
        && word.ends_with(&at_ends)
        && word.chars().all(|c| at_ends(c) || inside.contains(&c))
}
