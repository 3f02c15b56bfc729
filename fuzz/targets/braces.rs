//! Brace ranges. The module is built in here, so that no pattern reaches a file system or a URL.
#![no_main]

#[path = "../../src/storage/braces.rs"]
mod braces;

mod error {
    pub struct Error;
    pub type Result<T> = std::result::Result<T, Error>;

    impl Error {
        pub fn setup(_message: String) -> Self {
            Self
        }
    }
}

libfuzzer_sys::fuzz_target!(|pattern: &str| {
    let Ok(names) = braces::expand(pattern) else { return };
    assert!((1..=1_000_000).contains(&names.size_hint().0));
    let (before, _) = pattern.split_once('{').unwrap_or((pattern, ""));
    for name in names.take(100) {
        assert!(name.starts_with(before) && name.len() <= pattern.len());
        assert!(pattern.contains('{') || name == pattern);
    }
});
