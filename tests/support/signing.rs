//! Signs as senders do, with none of the product's code.

use std::sync::LazyLock;

use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD},
};
use ring::{hmac, signature};
use rsa::{RsaPrivateKey, pkcs8::EncodePrivateKey, rand_core::OsRng, traits::PublicKeyParts};
use serde_json::{Value, json};

pub fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}

pub fn base64(bytes: impl AsRef<[u8]>) -> String {
    BASE64_STANDARD.encode(bytes)
}

pub fn base64url(bytes: impl AsRef<[u8]>) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}

pub fn sha256(bytes: &[u8]) -> Vec<u8> {
    ring::digest::digest(&ring::digest::SHA256, bytes).as_ref().to_vec()
}

pub fn hmac_with(algorithm: hmac::Algorithm, key: &str, before: &str, body: &[u8]) -> Vec<u8> {
    let key = hmac::Key::new(algorithm, key.as_bytes());
    hmac::sign(&key, &[before.as_bytes(), body].concat()).as_ref().to_vec()
}

pub fn hmac256(key: &str, before: &str, body: &[u8]) -> Vec<u8> {
    hmac_with(hmac::HMAC_SHA256, key, before, body)
}

pub fn jwt(header: Value, claims: &Value, sign: impl Fn(&[u8]) -> Vec<u8>) -> String {
    let signed = format!("{}.{}", base64url(header.to_string()), base64url(claims.to_string()));
    format!("{signed}.{}", base64url(sign(signed.as_bytes())))
}

pub fn shared_key_jwt(key: &str, claims: &Value) -> String {
    jwt(json!({"alg": "HS256"}), claims, |signed| hmac256(key, "", signed))
}

pub struct Rsa(RsaPrivateKey);

pub static RSA: LazyLock<Rsa> =
    LazyLock::new(|| Rsa(RsaPrivateKey::new(&mut OsRng, 2048).unwrap()));

impl Rsa {
    pub fn sign(&self, message: &[u8]) -> Vec<u8> {
        let pair = signature::RsaKeyPair::from_pkcs8(self.0.to_pkcs8_der().unwrap().as_bytes());
        let (random, mut signed) = (ring::rand::SystemRandom::new(), vec![0; 256]);
        pair.unwrap().sign(&signature::RSA_PKCS1_SHA256, &random, message, &mut signed).unwrap();
        signed
    }

    pub fn jwt(&self, key_id: &str, claims: &Value) -> String {
        jwt(json!({"alg": "RS256", "kid": key_id}), claims, |signed| self.sign(signed))
    }

    pub fn jwks(&self, key_id: &str) -> String {
        let [n, e] = [self.0.n(), self.0.e()].map(|it| base64url(it.to_bytes_be()));
        json!({"keys": [{"kty": "RSA", "kid": key_id, "n": n, "e": e}]}).to_string()
    }

    pub fn private_pem(&self) -> String {
        self.0.to_pkcs8_pem(Default::default()).unwrap().to_string()
    }

    pub fn certificate(&self) -> String {
        let key = rcgen::KeyPair::try_from(self.0.to_pkcs8_der().unwrap().as_bytes()).unwrap();
        let names = rcgen::CertificateParams::new(["sns.amazonaws.com".to_owned()]).unwrap();
        names.self_signed(&key).unwrap().pem()
    }
}
