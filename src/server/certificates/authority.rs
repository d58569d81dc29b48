//! Allotment's own CA, and the serving certificates that it issues. Time is an argument.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, PublicKeyData,
};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use time::OffsetDateTime;
use x509_parser::{certificate::X509Certificate, parse_x509_certificate};

use super::{Error, Identity, certificates, private_key, to_pem};

/// Short enough that a cluster goes through a renewal while those who installed it are still there.
pub const CA_LIFETIME: SignedDuration = SignedDuration::from_hours(365 * 24);

/// Certificates start this much early, for an API server whose clock is behind.
const SKEW: SignedDuration = SignedDuration::from_hours(1);

/// When a certificate holds.
#[derive(Clone, Copy, Debug)]
pub struct Validity {
    from: Timestamp,
    pub until: Timestamp,
}

impl Validity {
    pub fn of(certificate: &[u8]) -> Result<Self, Error> {
        let validity = parse(certificate)?.validity.clone();
        let [from, until] = [validity.not_before, validity.not_after]
            .map(|time| Timestamp::from_second(time.timestamp()).unwrap_or(Timestamp::MAX));
        Ok(Self { from, until })
    }

    /// Whether to renew: in the last third, which leaves time to notice a failure, or if the clock
    /// was wrong before.
    pub fn is_due(self, now: Timestamp) -> bool {
        now < self.from
            || self.until.duration_since(now) <= self.until.duration_since(self.from) / 3
    }
}

fn parse(certificate: &[u8]) -> Result<X509Certificate<'_>, Error> {
    parse_x509_certificate(certificate)
        .map(|(_, parsed)| parsed)
        .map_err(|error| Error::Damaged(error.to_string()))
}

/// A CA with its key.
pub struct Authority {
    certificate: CertificateDer<'static>,
    issuer: Issuer<'static, KeyPair>,
    pub validity: Validity,
}

impl Authority {
    pub fn generate(now: Timestamp) -> Result<Self, Error> {
        // Two CAs share a bundle during a change, and some verifiers try only the first of a name.
        let mut params = params(
            &format!("Allotment CA {:08x}", fastrand::u32(..)),
            [],
            now,
            CA_LIFETIME,
        )?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let key = KeyPair::generate()?;
        Self::new(params.self_signed(&key)?.into(), key)
    }

    pub fn from_pem(certificate: &[u8], key: &[u8]) -> Result<Self, Error> {
        Self::new(
            certificates(certificate)?.swap_remove(0),
            KeyPair::try_from(&private_key(key)?)?,
        )
    }

    fn new(certificate: CertificateDer<'static>, key: KeyPair) -> Result<Self, Error> {
        let parsed = parse(&certificate)?;
        if !parsed.is_ca() {
            return Err(Error::NotAuthority);
        }
        if parsed.public_key().raw != key.subject_public_key_info() {
            return Err(Error::Mismatch);
        }
        let validity = Validity::of(&certificate)?;
        Ok(Self {
            issuer: Issuer::from_ca_cert_der(&certificate, key)?,
            certificate,
            validity,
        })
    }

    pub fn certificate(&self) -> &CertificateDer<'static> {
        &self.certificate
    }

    /// The certificate and the key.
    pub fn to_pem(&self) -> (String, String) {
        (
            to_pem([&self.certificate]),
            self.issuer.key().serialize_pem(),
        )
    }

    /// A serving certificate for these host names and addresses, with a key that exists only in
    /// this process.
    pub fn issue(
        &self,
        names: &BTreeSet<String>,
        now: Timestamp,
        lifetime: SignedDuration,
    ) -> Result<Identity, Error> {
        let mut params = params("allot", names.iter().cloned(), now, lifetime)?;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        let certificate = params.signed_by(&key, &self.issuer)?;
        let identity = Identity::new(
            vec![certificate.into()],
            PrivateKeyDer::Pkcs8(key.serialize_der().into()),
        )?;
        Ok(Identity {
            ca_expiry: Some(self.validity.until),
            ..identity
        })
    }
}

fn params(
    subject: &str,
    names: impl IntoIterator<Item = String>,
    now: Timestamp,
    lifetime: SignedDuration,
) -> Result<CertificateParams, rcgen::Error> {
    let at = |offset: SignedDuration| {
        OffsetDateTime::from_unix_timestamp(now.as_second() + offset.as_secs())
            .map_err(|_| rcgen::Error::Time)
    };
    let mut params = CertificateParams::new(Vec::from_iter(names))?;
    params.distinguished_name.push(DnType::CommonName, subject);
    (params.not_before, params.not_after) = (at(-SKEW)?, at(lifetime)?);
    Ok(params)
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: SignedDuration = SignedDuration::from_hours(24);

    #[test]
    fn renewal_is_due_in_the_last_third_and_before_the_start() {
        let start: Timestamp = "2030-01-01T00:00:00Z".parse().unwrap();
        let authority = Authority::generate(start).unwrap();
        let serving = authority
            .issue(&["allot.test".to_owned()].into(), start, DAY * 30)
            .unwrap();
        let due =
            |validity: Validity, days: [i32; 4]| days.map(|day| validity.is_due(start + DAY * day));
        assert_eq!(
            due(authority.validity, [-1, 0, 243, 244]),
            [true, false, false, true]
        );
        assert_eq!(
            due(serving.validity, [-1, 0, 19, 20]),
            [true, false, false, true]
        );
    }

    #[test]
    fn a_stored_authority_is_read_back_only_if_it_can_sign() {
        let read = |certificate: &str, key: &str| {
            Authority::from_pem(certificate.as_bytes(), key.as_bytes())
        };
        let original = Authority::generate(Timestamp::now()).unwrap();
        let (certificate, key) = original.to_pem();
        assert_eq!(
            read(&certificate, &key).unwrap().certificate(),
            original.certificate()
        );

        let leaf = rcgen::generate_simple_self_signed([]).unwrap();
        let other_key = leaf.signing_key.serialize_pem();
        assert!(matches!(
            read(&certificate, &other_key),
            Err(Error::Mismatch)
        ));
        assert!(matches!(
            read(&leaf.cert.pem(), &other_key),
            Err(Error::NotAuthority)
        ));
        assert!(matches!(read("", &key), Err(Error::Missing("certificate"))));
    }
}
