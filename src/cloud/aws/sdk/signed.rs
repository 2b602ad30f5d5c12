//! Signed requests to the services of which we make only a few reads. Their SDK crates would double the build.

use std::time::SystemTime;

use aws_config::SdkConfig;
use aws_credential_types::provider::ProvideCredentials;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use aws_types::service_config::ServiceConfigKey;

use super::{Sdk, fault};
use crate::cloud::aws::https::Reply;
use crate::cloud::aws::{Answer, Fault, FaultKind};

/// How one service is addressed.
pub struct Api {
    /// As in `AWS_ENDPOINT_URL_EC2`.
    pub id: &'static str,
    /// What comes before the Region in its host's name.
    pub host: &'static str,
    pub signing_name: &'static str,
    /// For a service that is not served from every Region.
    pub region: Option<&'static str>,
}

impl Sdk {
    /// One attempt. Any answer is a reply, since each protocol spells its errors in its own way.
    pub(super) async fn post(&self, api: &Api, headers: &[(&'static str, &str)], body: &str) -> Answer<Reply> {
        let region =
            api.region.or(self.config.region().map(AsRef::as_ref)).ok_or_else(|| unsigned("no Region is set"))?;
        let provider = self.config.credentials_provider().ok_or_else(|| unsigned("there are no credentials"))?;
        let identity = provider.provide_credentials().await.map_err(|error| fault::no_credentials(&error))?.into();
        let params = SigningParams::builder().identity(&identity).region(region).name(api.signing_name);
        let params = params.time(SystemTime::now()).settings(SigningSettings::default()).build().map_err(unsigned)?;

        let url = url(&self.config, api, region);
        let request = SignableRequest::new("POST", &url, headers.iter().copied(), SignableBody::Bytes(body.as_bytes()));
        let (signature, _) =
            sign(request.map_err(unsigned)?, &params.into()).map_err(unsigned)?.into_parts().0.into_parts();
        let signature = signature.iter().map(|header| (header.name(), header.value()));
        let headers: Vec<_> = headers.iter().copied().chain(signature).collect();
        let reply = self.https.post(&url, &headers, body).await;
        reply.map_err(|cause| Fault::new(FaultKind::Transient, format!("the connection failed: {cause}")))
    }
}

/// An endpoint that is set for this service wins over one that is set for all, as with the SDK's clients.
fn url(config: &SdkConfig, api: &Api, region: &str) -> String {
    let key = ServiceConfigKey::builder().service_id(api.id).env("AWS_ENDPOINT_URL").profile("endpoint_url").build();
    let own = config.service_config().and_then(|config| config.load_config(key.ok()?));
    let fips = if config.use_fips() == Some(true) && !region.starts_with("us-gov-") { "-fips" } else { "" };
    let domain = if region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" };
    own.or(config.endpoint_url().map(str::to_owned))
        .unwrap_or_else(|| format!("https://{}{fips}.{region}.{domain}/", api.host))
}

fn unsigned(cause: impl ToString) -> Fault {
    Fault::new(FaultKind::Refused, format!("the request could not be signed: {}", cause.to_string()))
}

#[cfg(test)]
mod tests {
    use super::super::ec2::EC2;
    use super::*;

    #[test]
    fn the_address_follows_the_region_unless_an_endpoint_is_set() {
        let url = |config: aws_types::sdk_config::Builder, region| url(&config.build(), &EC2, region);
        assert_eq!(url(SdkConfig::builder(), "eu-west-1"), "https://ec2.eu-west-1.amazonaws.com/");
        assert_eq!(url(SdkConfig::builder(), "cn-north-1"), "https://ec2.cn-north-1.amazonaws.com.cn/");
        assert_eq!(url(SdkConfig::builder().use_fips(true), "us-east-1"), "https://ec2-fips.us-east-1.amazonaws.com/");
        assert_eq!(url(SdkConfig::builder().endpoint_url("http://127.0.0.1:9"), "eu-west-1"), "http://127.0.0.1:9");
    }
}
