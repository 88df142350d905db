//! Any bytes give entries or an error, and any names give an entry that hides their finding.
#![no_main]

use cuvet_render::{Suppression, decode, suppressions};
use cuvet_report::{Finding, Kind, Location, Severity};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = decode(bytes);
    let mut names = text.split(';').map(str::to_owned);
    let place = Location { file: names.next(), function: names.next(), module: names.next(), ..Location::default() };
    let finding = Finding { stack: vec![place.clone()], ..Finding::new(Kind::Leak, Severity::Warning, &text, place) };

    for entry in Suppression::parse_file(bytes).unwrap_or_default() {
        let reread = Suppression::parse_file(entry.to_string().as_bytes());
        // A NUL in a pattern can make the rewritten file look like UTF-16.
        if !text.contains('\0') {
            assert_eq!(reread.unwrap()[0].matches(&finding), entry.matches(&finding));
        }
    }
    let generated = Suppression::parse_file(suppressions(std::slice::from_ref(&finding)).as_bytes()).unwrap();
    assert!(generated.len() == 1 && generated[0].matches(&finding));
});
