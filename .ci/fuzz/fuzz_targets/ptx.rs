//! Any text gives a module or an error, and a module prints as text that parses to as many instructions.
#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(module) = cuvet_ptx::parse(text) {
        let printed = module.to_string();
        let again = cuvet_ptx::parse(&printed).unwrap_or_else(|error| panic!("{error} in:\n{printed}"));
        // Names that clash are made unique on the way, so the two texts may differ.
        assert_eq!(again.to_string().lines().count(), printed.lines().count());
        _ = cuvet_ptx::link(vec![module, again]);
    }
});
