//! Finds the Region and the credentials as the AWS CLI does, and says what to do when either is missing.

use std::rc::Rc;
use std::time::{Duration, SystemTime};

use aws_config::profile::ProfileFileCredentialsProvider;
use aws_config::provider_config::ProviderConfig;
use aws_config::{Region, SdkConfig};
use aws_credential_types::credential_fn::provide_credentials_fn;
use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider};

use crate::cloud::aws::Sdk;
use crate::cluster::settings::Variables;
use crate::ops::Engine;
use crate::text::{quoted, root_cause, shortened};

/// How long one reading of the account may take: as long as a Lambda can run.
pub const TIME_LIMIT: Duration = Duration::from_secs(900);
/// Credentials are asked for again when they have less than this left.
const RENEW_WITHIN: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
#[command(next_help_heading = "AWS options")]
pub struct Account {
    /// Use this profile from your AWS configuration
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
    /// Use this Region
    #[arg(long, value_name = "NAME", value_parser = region)]
    region: Option<Region>,
}

impl Account {
    /// Call it before showing progress: a credential process may want the terminal.
    pub async fn engine(&self) -> Result<Engine, String> {
        let variables = Variables::from_env()?;
        let mut loader = aws_config::from_env();
        if let Some(profile) = &self.profile {
            loader = loader.profile_name(profile);
        }
        if let Some(region) = &self.region {
            loader = loader.region(region.clone());
        }
        let config = loader.load().await;
        if config.region().is_none_or(|region| region.as_ref().is_empty()) {
            return Err(match &self.profile {
                Some(name) => {
                    format!("no AWS Region is set for the profile {}; check its name, or pass --region", quoted(name))
                }
                None => "no AWS Region is set; pass --region, set AWS_REGION, or run `aws configure`".to_owned(),
            });
        }
        let config = config.to_builder().credentials_provider(self.sign_in(&config).await?).build();
        Ok(Engine::new(Rc::new(Sdk::new(&config)), variables, Rc::new(jiff::Timestamp::now)))
    }

    /// Gets credentials before the first call, whose timeout would be too short for someone typing an MFA code.
    async fn sign_in(&self, config: &SdkConfig) -> Result<SharedCredentialsProvider, String> {
        // The SDK prefers keys in the environment even to a profile that was named, and so might use another account.
        let of_profile = self.profile.as_ref().map(|name| {
            let settings = ProviderConfig::without_region().with_region(config.region().cloned());
            let provider = ProfileFileCredentialsProvider::builder().configure(&settings).profile_name(name);
            SharedCredentialsProvider::new(provider.build())
        });
        let provider = of_profile.or(config.credentials_provider()).ok_or("no AWS credentials were found")?;
        let first = provider.provide_credentials().await.map_err(|error| self.refusal(&error))?;
        Ok(SharedCredentialsProvider::new(provide_credentials_fn(move || {
            let (first, provider) = (first.clone(), provider.clone());
            async move {
                let fresh = first.expiry().is_none_or(|expiry| expiry > SystemTime::now() + RENEW_WITHIN);
                if fresh { Ok(first) } else { provider.provide_credentials().await }
            }
        })))
    }

    fn refusal(&self, error: &CredentialsError) -> String {
        let cause = shortened(root_cause(error).lines().next().unwrap_or_default().trim_end_matches('.'), 300);
        match (&self.profile, error) {
            (None, CredentialsError::CredentialsNotLoaded(_)) => {
                "no AWS credentials were found; sign in (`aws sso login` or `aws configure`), or pass --profile".into()
            }
            (Some(name), CredentialsError::CredentialsNotLoaded(_)) => {
                format!(
                    "the profile {} was not found or has no credentials; check its name, or run `aws configure`",
                    quoted(name)
                )
            }
            (None, _) => format!("no usable AWS credentials ({cause}); sign in (`aws sso login` or `aws configure`)"),
            (Some(name), _) => format!(
                "the profile {} gives no usable credentials ({cause}); run `aws sso login` or `aws configure` with the \
                 same --profile",
                quoted(name)
            ),
        }
    }
}

fn region(text: &str) -> Result<Region, String> {
    if !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') {
        Ok(Region::new(text.to_owned()))
    } else {
        Err("write a Region such as eu-west-1".to_owned())
    }
}
