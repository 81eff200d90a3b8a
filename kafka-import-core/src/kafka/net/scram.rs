//! The client's side of SCRAM (RFC 5802), as Kafka speaks it: passwords are not normalised.

use std::num::NonZeroU32;

use aws_lc_rs::{digest, hmac, pbkdf2};
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;

use crate::kafka::SaslMechanism;
use crate::{Error, Result};

/// Fewer would make the proof cheap to crack; Kafka's own most is 16,384.
const ITERATIONS: std::ops::RangeInclusive<u32> = 4096..=1_000_000;

pub(super) struct Scram {
    hmac: hmac::Algorithm,
    pbkdf2: pbkdf2::Algorithm,
    nonce: String,
    greeting: String,
}

/// What only a server that knows the password can send last.
pub(super) struct Expected(String);

impl Scram {
    pub(super) fn new(mechanism: SaslMechanism, user: &str, nonce: String) -> Self {
        let (hmac, pbkdf2) = match mechanism {
            SaslMechanism::ScramSha512 => (hmac::HMAC_SHA512, pbkdf2::PBKDF2_HMAC_SHA512),
            _ => (hmac::HMAC_SHA256, pbkdf2::PBKDF2_HMAC_SHA256),
        };
        let greeting = format!("n={},r={nonce}", user.replace('=', "=3D").replace(',', "=2C"));
        Self { hmac, pbkdf2, nonce, greeting }
    }

    pub(super) fn first(&self) -> String {
        format!("n,,{}", self.greeting)
    }

    pub(super) fn answer(&self, challenge: &[u8], password: &str) -> Result<(String, Expected)> {
        let invalid =
            || Error::denied("sent a SCRAM challenge that is malformed or too weak to answer");
        let challenge = str::from_utf8(challenge).map_err(|_| invalid())?;
        let field = |name| challenge.split(',').find_map(|field| field.strip_prefix(name));
        let nonce =
            field("r=").filter(|nonce| nonce.starts_with(&self.nonce)).ok_or_else(invalid)?;
        let salt = field("s=").and_then(|salt| BASE64.decode(salt).ok()).ok_or_else(invalid)?;
        let rounds = field("i=").and_then(|count| count.parse::<NonZeroU32>().ok());
        let rounds =
            rounds.filter(|count| ITERATIONS.contains(&count.get())).ok_or_else(invalid)?;

        let hash = self.hmac.digest_algorithm();
        let mut salted = vec![0; hash.output_len()];
        pbkdf2::derive(self.pbkdf2, rounds, &salt, password.as_bytes(), &mut salted);
        let sign =
            |key: &[u8], text: &str| hmac::sign(&hmac::Key::new(self.hmac, key), text.as_bytes());
        let reply = format!("c=biws,r={nonce}");
        let transcript = format!("{},{challenge},{reply}", self.greeting);
        let key = sign(&salted, "Client Key");
        let signature = sign(digest::digest(hash, key.as_ref()).as_ref(), &transcript);
        let proof: Vec<u8> =
            key.as_ref().iter().zip(signature.as_ref()).map(|(a, b)| a ^ b).collect();
        let server = sign(sign(&salted, "Server Key").as_ref(), &transcript);
        let expected = Expected(format!("v={}", BASE64.encode(server)));
        Ok((format!("{reply},p={}", BASE64.encode(proof)), expected))
    }
}

impl Expected {
    pub(super) fn check(&self, last: &[u8]) -> Result<()> {
        if last.split(|byte| *byte == b',').next() == Some(self.0.as_bytes()) {
            return Ok(());
        }
        Err(Error::denied(
            "did not prove that it knows the password; check the password and the address",
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn separators_in_a_user_name_are_escaped() {
        let scram = Scram::new(SaslMechanism::ScramSha256, "a,r=b", "n".into());
        assert_eq!(scram.first(), "n,,n=a=2Cr=3Db,r=n");
    }

    #[test]
    fn a_weak_or_foreign_challenge_and_a_false_signature_are_refused() {
        let scram = Scram::new(SaslMechanism::ScramSha512, "ann", "ours".into());
        for challenge in [
            "r=ours1,s=c2FsdA==,i=1",
            "r=ours1,s=c2FsdA==,i=4000000000",
            "r=other,s=c2FsdA==,i=4096",
            "",
        ] {
            assert!(scram.answer(challenge.as_bytes(), "pw").is_err(), "{challenge}");
        }
        let (_, expected) = scram.answer(b"r=ours1,s=c2FsdA==,i=4096", "pw").unwrap();
        assert!(expected.check(b"v=AAAA").is_err());
    }
}
