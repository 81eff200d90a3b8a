//! What a user configures, from a TOML file or in code.
