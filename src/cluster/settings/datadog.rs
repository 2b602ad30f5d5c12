//! `SINKS`, and Datadog's own variables, which are read only where that names it.

use std::fmt;

use super::reader::Reader;

#[derive(Clone, Debug)]
pub struct DatadogSettings {
    /// Of the series API.
    pub url: String,
    pub key: KeySource,
    /// For every series, as the user wrote them.
    pub tags: Vec<String>,
}

#[derive(Clone, Debug)]
pub enum KeySource {
    Given(ApiKey),
    /// The ARN of a secret in Secrets Manager.
    Secret(String),
}

/// It has no way to be printed.
#[derive(Clone, PartialEq)]
pub struct ApiKey(String);

impl ApiKey {
    /// Nothing for what cannot be a key, such as a JSON object around one.
    pub fn parse(text: &str) -> Option<Self> {
        let (text, allowed) = (text.trim(), |c: u8| c.is_ascii_alphanumeric() || b"-_.".contains(&c));
        ((1..=256).contains(&text.len()) && text.bytes().all(allowed)).then(|| Self(text.to_owned()))
    }

    pub fn for_header(&self) -> &str {
        &self.0
    }

    /// Someone else's text, which may repeat the key.
    pub fn hidden_in(&self, text: &str) -> String {
        text.replace(&self.0, "[the key]")
    }
}

impl fmt::Debug for ApiKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ApiKey")
    }
}

impl DatadogSettings {
    pub(super) fn read(reader: &mut Reader) -> Option<Self> {
        if reader.read("SINKS", names_datadog) != Some(true) {
            return None;
        }
        let site = reader.read("DD_SITE", site).unwrap_or_else(|| "datadoghq.com".to_owned());
        let address = reader.read("DD_URL", address).unwrap_or_else(|| format!("https://api.{site}"));
        let tags = reader.read("DD_TAGS", tags).unwrap_or_default();
        let key = key(reader).map_err(|why| reader.errors.push(("DD_API_KEY", why.to_owned()))).ok()?;
        Some(Self { url: format!("{address}/api/v2/series"), key, tags })
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c == ',' || c.is_whitespace()).filter(|word| !word.is_empty())
}

fn names_datadog(text: &str) -> Result<bool, String> {
    let mut sinks: Vec<String> = words(text).map(str::to_lowercase).collect();
    sinks.sort();
    sinks.dedup();
    match sinks.join(",").as_str() {
        "cloudwatch" => Ok(false),
        "cloudwatch,datadog" => Ok(true),
        _ => Err("cloudwatch or cloudwatch,datadog; CloudWatch is required, since alarms and scaling read it".into()),
    }
}

fn site(text: &str) -> Result<String, String> {
    let is_host = text.contains('.') && text.bytes().all(|c| c.is_ascii_alphanumeric() || b".-".contains(&c));
    let site = text.to_lowercase();
    // The browser's address bar shows this form.
    let site = site.strip_prefix("app.").unwrap_or(&site);
    if is_host { Ok(site.to_owned()) } else { Err("a site, such as datadoghq.eu or us5.datadoghq.com".into()) }
}

fn address(text: &str) -> Result<String, String> {
    let is_http = ["http://", "https://"].iter().any(|scheme| text.starts_with(scheme));
    if is_http && !text.contains(char::is_whitespace) {
        Ok(text.trim_end_matches('/').to_owned())
    } else {
        Err("an address, such as https://api.datadoghq.com".into())
    }
}

fn tags(text: &str) -> Result<Vec<String>, String> {
    const MOST: usize = 100;
    let tags: Vec<String> = words(text).map(str::to_owned).collect();
    if tags.len() <= MOST && tags.iter().all(|tag| tag.starts_with(char::is_alphabetic)) {
        Ok(tags)
    } else {
        Err(format!("up to {MOST} tags that each start with a letter, such as env:prod,team:platform"))
    }
}

/// The errors quote neither variable: a key is easily put in the wrong one.
fn key(reader: &Reader) -> Result<KeySource, &'static str> {
    match (reader.text("DD_API_KEY_SECRET_ARN"), reader.text("DD_API_KEY")) {
        (Some(arn), _) if arn.starts_with("arn:") && arn.contains(":secretsmanager:") => Ok(KeySource::Secret(arn)),
        (Some(_), _) => Err("variable DD_API_KEY_SECRET_ARN must be the ARN of a secret in Secrets Manager"),
        (None, Some(key)) => {
            ApiKey::parse(&key).map(KeySource::Given).ok_or("variable DD_API_KEY must be the key alone, with no quotes")
        }
        (None, None) => Err("SINKS names datadog, so set DD_API_KEY_SECRET_ARN or DD_API_KEY"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::settings::Variables;

    fn read(set: &[(&str, &str)]) -> Result<Option<DatadogSettings>, String> {
        let set = [set, &[("SINKS", " Datadog, cloudwatch"), ("DD_API_KEY", "hush123")]].concat();
        Variables::read(|name| set.iter().find(|pair| pair.0 == name).map(|pair| pair.1.into())).map(|all| all.datadog)
    }

    #[test]
    fn datadogs_variables_alone_turn_nothing_on_and_are_not_judged() {
        assert!(read(&[("SINKS", ""), ("DD_SITE", "no site")]).unwrap().is_none());
        assert!(read(&[("SINKS", "CloudWatch")]).unwrap().is_none());
    }

    #[test]
    fn the_address_comes_from_the_site_unless_it_is_given() {
        let url = |set: &[_]| read(set).unwrap().unwrap().url;
        assert_eq!(url(&[]), "https://api.datadoghq.com/api/v2/series");
        assert_eq!(url(&[("DD_SITE", "app.datadoghq.eu")]), "https://api.datadoghq.eu/api/v2/series");
        assert_eq!(url(&[("DD_SITE", "a.b"), ("DD_URL", "http://127.0.0.1:9/")]), "http://127.0.0.1:9/api/v2/series");
    }

    #[test]
    fn a_bad_variable_is_named_and_the_key_is_never_shown() {
        for (name, value, fix) in [
            ("SINKS", "datadog", "CloudWatch is required"),
            ("SINKS", "cloudwatch,statsd", "cloudwatch,datadog"),
            ("DD_SITE", "https://datadoghq.eu", "such as datadoghq.eu"),
            ("DD_URL", "datadoghq.eu", "such as https://"),
            ("DD_TAGS", "env:prod,9lives", "start with a letter"),
            ("DD_API_KEY", "", "set DD_API_KEY_SECRET_ARN or"),
            ("DD_API_KEY", "\"hush123\"", "with no quotes"),
            ("DD_API_KEY_SECRET_ARN", "hush123", "the ARN of a secret"),
        ] {
            let error = read(&[(name, value)]).unwrap_err();
            assert!(error.contains(name) && error.contains(fix) && !error.contains("hush"), "{error}");
        }
        assert!(!format!("{:?}", read(&[])).contains("hush"));
    }
}
