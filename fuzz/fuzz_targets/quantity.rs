//! Any text is an amount or an error, and an amount reads back from its own text.
#![no_main]

use allotment::quantity::Quantity;

libfuzzer_sys::fuzz_target!(|text: &str| {
    match text.parse::<Quantity>() {
        Ok(amount) => assert_eq!(amount.to_string().parse(), Ok(amount)),
        Err(error) => assert!(!error.to_string().contains(char::is_control)),
    }
});
