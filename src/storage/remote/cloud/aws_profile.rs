//! A profile of `~/.aws/config` and `~/.aws/credentials`, as `aws-config` reads it.

use std::io::ErrorKind;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use aws_config::Region;
use aws_config::profile::{ProfileFileCredentialsProvider, ProfileSet};
use aws_config::provider_config::ProviderConfig;
use aws_credential_types::provider::ProvideCredentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_runtime::env_config::EnvConfigValue;
use aws_smithy_runtime_api::client::http::{
    HttpConnector, HttpConnectorFuture, SharedHttpConnector, http_client_fn,
};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_runtime_api::client::result::ConnectorError;
use object_store::CredentialProvider;
use object_store::aws::{AwsCredential, AwsCredentialProvider};
use object_store::client::HttpClient;
use tokio::sync::Mutex;

use crate::error::{BoxError, Error, Result};
use crate::storage::remote::failure::{Failure, causes, scrubbed};
use crate::system::sync::wait;

/// A profile with one of these has credentials, or says where to get them.
const SOURCES: [&str; 6] = [
    "aws_access_key_id",
    "credential_process",
    "login_session",
    "role_arn",
    "sso_session",
    "sso_start_url",
];

/// Credentials are renewed this long before they expire, or at half of a shorter life.
const MARGIN: Duration = Duration::from_secs(5 * 60);
/// Keys with no end are read again this often, since login tools write new ones into the file.
const REREAD: Duration = Duration::from_secs(60);

pub(super) struct Profile(ProfileSet);

impl Profile {
    /// The profile with this name, or else the default one, which need not exist.
    pub fn load(name: Option<&str>) -> Result<Self> {
        let selected = Some(name.unwrap_or("default").to_owned().into());
        // These are the real disk, the real environment and the usual files. Nothing here is awaited.
        let (disk, variables, files) = Default::default();
        let all = wait(aws_config::profile::load(&disk, &variables, &files, selected))
            .map_err(|error| Error::setup(scrubbed(&error).replace("\n ", "")))?;
        match name.filter(|&name| name != "default" && all.get_profile(name).is_none()) {
            Some(name) => Err(Error::setup(format!(
                "the AWS profile {name:?} is in neither ~/.aws/config nor ~/.aws/credentials"
            ))),
            None => Ok(Self(all)),
        }
    }

    pub fn region(&self) -> Option<&str> {
        self.0.get("region")
    }

    /// The one for S3 in its `services` section, or else its own.
    pub fn endpoint(&self) -> Option<String> {
        let key = EnvConfigValue::new().profile("endpoint_url").service_id("s3");
        key.load(&Default::default(), Some(&self.0)).map(|(url, _)| url.into_owned())
    }

    pub fn has_credentials(&self) -> bool {
        SOURCES.iter().any(|key| self.0.get(key).is_some())
    }

    /// Gets its credentials when they are needed, through `client` if that takes a request.
    pub fn credentials(self, region: &str, client: HttpClient) -> AwsCredentialProvider {
        let connector = SharedHttpConnector::new(Connector(client));
        let config = ProviderConfig::without_region()
            .with_region(Some(Region::new(region.to_owned())))
            .with_http_client(http_client_fn(move |_, _| connector.clone()));
        Arc::new(Credentials {
            name: self.0.selected_profile().into(),
            is_sso: self.0.get("sso_session").or(self.0.get("sso_start_url")).is_some(),
            config,
            held: Mutex::default(),
        })
    }
}

#[derive(derive_more::Debug)]
#[debug("Credentials({name:?})")]
struct Credentials {
    name: String,
    is_sso: bool,
    config: ProviderConfig,
    held: Mutex<Option<Held>>,
}

struct Held {
    credential: Arc<AwsCredential>,
    renew_at: SystemTime,
    expiry: Option<SystemTime>,
}

impl Held {
    fn new(credential: Arc<AwsCredential>, expiry: Option<SystemTime>) -> Self {
        let now = SystemTime::now();
        let life = expiry.map(|expiry| expiry.duration_since(now).unwrap_or_default());
        let kept = life.map_or(REREAD, |life| life - MARGIN.min(life / 2));
        Self { credential, renew_at: now + kept, expiry }
    }
}

impl Credentials {
    async fn fetch(&self) -> Result<Held, CredentialsError> {
        // A new provider each time, since one keeps the files as it first read them.
        let builder = ProfileFileCredentialsProvider::builder().configure(&self.config);
        let found = builder.profile_name(&self.name).build().provide_credentials().await?;
        let credential = AwsCredential {
            key_id: found.access_key_id().into(),
            secret_key: found.secret_access_key().into(),
            token: found.session_token().map(Into::into),
        };
        // They become headers, on which `object_store` would panic.
        let sent = [found.access_key_id(), found.session_token().unwrap_or_default()];
        if sent.iter().any(|text| text.contains(char::is_control)) {
            return Err(CredentialsError::invalid_configuration("a key holds a control character"));
        }
        Ok(Held::new(Arc::new(credential), found.expiry()))
    }

    /// Without what a service or a program has said, which may quote a token.
    fn explained(&self, error: &CredentialsError) -> Failure {
        let texts = causes(error).map(ToString::to_string);
        let cause = texts.filter(|text| !text.starts_with("Error {")).last().unwrap_or_default();
        let cause = match cause.split_once(": ") {
            Some((code, _)) if !code.contains(' ') => code,
            _ => cause.split(". Stderr").next().unwrap_or_default(),
        };
        let name = &self.name;
        let fix = match self.is_sso {
            true => format!("run `aws sso login --profile {name}`"),
            false => format!("check it with `aws sts get-caller-identity --profile {name}`"),
        };
        let text = format!("the AWS profile {name:?} gives no credentials ({cause}): {fix}");
        Failure::Plain(ErrorKind::PermissionDenied, text)
    }
}

#[async_trait]
impl CredentialProvider for Credentials {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let (mut held, now) = (self.held.lock().await, SystemTime::now());
        if let Some(held) = held.as_ref().filter(|held| now < held.renew_at) {
            return Ok(held.credential.clone());
        }
        let renewed = match (self.fetch().await, held.take()) {
            (Ok(new), _) => new,
            // A renewal can fail for a while, and the last ones serve as long as they are valid.
            (Err(_), Some(last)) if last.expiry.is_none_or(|expiry| now < expiry) => {
                Held::new(last.credential, last.expiry)
            }
            (Err(error), _) => {
                let source = self.explained(&error).into();
                return Err(object_store::Error::Generic { store: "S3", source });
            }
        };
        Ok(held.insert(renewed).credential.clone())
    }
}

/// Our HTTP client in place of the AWS SDK's own, which would be a second one to compile.
#[derive(Debug)]
struct Connector(HttpClient);

impl HttpConnector for Connector {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let client = self.0.clone();
        let answer = async move {
            let request = request.try_into_http1x()?;
            let request = request.map(|body| body.bytes().unwrap_or_default().to_vec().into());
            let (head, body) = client.execute(request).await?.into_parts();
            let response = http::Response::from_parts(head, body.bytes().await?.into());
            Ok::<_, BoxError>(HttpResponse::try_from(response)?)
        };
        HttpConnectorFuture::new(async move { answer.await.map_err(ConnectorError::io) })
    }
}
