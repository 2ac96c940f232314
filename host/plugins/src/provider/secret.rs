//! What proves who is asking, and how it goes on a request.

use std::time::SystemTime;

use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use http::{HeaderName, HeaderValue};
use secrecy::{ExposeSecret, SecretString};

use crate::adapter::KeyHeader;

pub enum Secret {
    None,
    Key(SecretString),
    Aws { region: String, id: String, key: SecretString, token: Option<SecretString> },
}

impl Secret {
    /// A key as people save it: perhaps with a byte-order mark and a line ending.
    pub fn key(text: &str) -> Result<Self, String> {
        let key = text.trim_start_matches('\u{feff}').trim();
        match !key.is_empty() && key.bytes().all(super::scrub::can_be_secret) {
            true => Ok(Self::Key(key.into())),
            false => Err("the key must be one line of plain ASCII, and not empty".into()),
        }
    }

    pub fn aws(region: &str, [id, key, token]: [Option<String>; 3]) -> Option<Self> {
        Some(Self::Aws { region: region.into(), id: id?, key: key?.into(), token: token.map(Into::into) })
    }

    /// All that an adapter must never see.
    pub fn values(&self) -> Vec<&str> {
        match self {
            Self::None => vec![],
            Self::Key(key) => vec![key.expose_secret()],
            Self::Aws { id, key, token, .. } => {
                [id, key.expose_secret()].into_iter().chain(token.as_ref().map(ExposeSecret::expose_secret)).collect()
            }
        }
    }

    /// Adds the key or the signature to a request that is otherwise complete.
    pub fn attach(&self, header: &KeyHeader, request: &mut reqwest::Request) -> Result<(), String> {
        let headers = match self {
            Self::None => vec![],
            Self::Key(key) => vec![(&*header.name, [&header.prefix, key.expose_secret()].concat())],
            Self::Aws { region, id, key, token } => {
                let token = token.as_ref().map(|token| token.expose_secret().to_owned());
                let identity = aws_credential_types::Credentials::new(id, key.expose_secret(), token, None, "remit");
                signature(identity, region, request).map_err(|error| format!("cannot sign the request: {error}"))?
            }
        };
        for (name, value) in headers {
            let mut value = HeaderValue::try_from(value).map_err(|_| "the credentials are not plain text")?;
            value.set_sensitive(true);
            let name = HeaderName::try_from(name).map_err(|_| "the key's header has no valid name")?;
            request.headers_mut().insert(name, value);
        }
        Ok(())
    }
}

fn signature(
    identity: aws_credential_types::Credentials,
    region: &str,
    request: &reqwest::Request,
) -> Result<Vec<(&'static str, String)>, Box<dyn std::error::Error>> {
    let identity = identity.into();
    let parameters = SigningParams::builder().identity(&identity).region(region).name("bedrock");
    let parameters = parameters.time(SystemTime::now()).settings(SigningSettings::default()).build()?.into();
    let headers = request.headers().iter().filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
    let body = SignableBody::Bytes(request.body().and_then(reqwest::Body::as_bytes).unwrap_or_default());
    let (instructions, _) =
        sign(SignableRequest::new("POST", request.url().as_str(), headers, body)?, &parameters)?.into_parts();
    Ok(instructions.into_parts().0.iter().map(|header| (header.name(), header.value().to_owned())).collect())
}
